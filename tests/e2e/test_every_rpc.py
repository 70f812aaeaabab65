"""Walks the descriptors, so that a new RPC is covered, or fails here, without anyone remembering it."""

from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from retinue.api.common.v1.purge_pb2 import PURGE_PHASE_ERASE, PURGE_PHASE_SEAL
from retinue.api.contacts.v1 import access_pb2 as access
from retinue.api.contacts.v1.contacts_pb2 import CHANNEL_POLICY_ESCALATE
from retinue.api.contacts.v1.outbox_pb2 import ListDeliveriesRequest
from retinue.api.execution.v1.credentials_pb2 import SetCredentialRequest
from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.clients import Tool
from retinue.models.scripted import Call, Say
from retinue.runtime.auth.tokens import Tokens
from tests.support import backtests, schedules
from tests.support.channels import add, write
from tests.support.journals import define, journal, next_of, session_in_workspace
from tests.support.models import shell
from tests.support.rpcs import EVERY_SCOPE, METHODS, Code, call, declared

# These take no id that could be another tenant's.
NAME_NOTHING = {
    "ApplyAgent",
    "ApplyDefinitions",
    "ApplyDrafts",
    *("CheckDefinitions", "CheckAgent", "ListToolNames"),
    "CreateWorkspace",
    "GetTenantSettings",
    "UpdateTenantSettings",
    "ListSessions",
    "ListCalls",
    *("ListVolumes", "MoveVolume", "ExportVolume", "ImportVolume"),
    "ListAgents",
    "ListTurns",
    "ListEvaluations",
    "ListWorkspaces",
    "ListTenants",
    # These name a tenant or a role, and only an operator or a service may call them.
    *("DeleteTenant", "ListHeldTenants", "PurgeTenant"),
    *("ExportUser", "EraseUser", "PurgeUser", "ExportHeldData"),
    "CountWorkers",
    "GetInstallationUsage",
    "SetCredential",
    "ListCredentials",
    "StartAuthorization",
    "ReadProviderKey",
    "ReencryptCredentials",
    "DescribeSandbox",
    "CheckToolSources",
    "CheckQuota",
    *("RevokeToken", "CreateUserToken", "RevokeUserTokens", "DescribeToken", "FindOwned"),
    "ListRevocations",
    # Of contacts: lists, and calls that name a sender, who is simply a stranger to any other tenant.
    *(f"List{each}" for each in ("Contacts", "AuditEntries", "AccessRequests", "Invites", "Verifications")),
    *(f"List{each}" for each in ("Lockouts", "HeldMessages", "Webhooks", "Deliveries")),
    *("ListTenantTurns", "ListUnknownCalls"),
    *("CreateInvite", "RedeemInvite", "SetWebhook", "ReceiveMessage", "ReleaseMessage", "AdmitMessage"),
}
# Here an id is only a key within the caller's own tenant, so the call succeeds and touches no other's.
KEYED_BY_TENANT = {
    "PutContent",
    "ReleaseContent",
    "PurgeContent",
    "PurgeLedger",
    "SettleEntry",
    "PurgeOutbox",
    "HoldMessage",
    "AnnounceRecord",
    "CloseTurn",
    "GetTurnChanges",
    "CommitTurn",
    "RunCall",
    "PreviewCall",
    "ListTools",
    "SurveyWorkspace",
    "SelectCode",
    *("InspectTurns", "RestoreTurns", "CopyWorkspace"),
    # Its answer is the outcome `not_found`.
    "MessageChild",
    "FireSchedule",
    *("EndCase", "EndEvaluation"),
    "RecordUsage",
    *("PutCheckpoint", "GetCheckpoint", "ReadRecords", "PublishDeltas"),
}


@pytest.mark.parametrize("name", METHODS)
async def test_a_call_needs_a_valid_token_with_the_scope_that_it_declares(stack, tenant, name):
    method = METHODS[name]
    forged = Tokens("another installation's key, of enough length").issue("x", tenant, EVERY_SCOPE, 60)
    expired = stack.tokens.issue("x", tenant, EVERY_SCOPE, -1)
    for token in (None, "nonsense", forged, expired):
        assert (await call(stack, method, token))[0] == Code.UNAUTHENTICATED
    assert declared(method)
    others = set() if declared(method) == ["*"] else set(EVERY_SCOPE) - set(declared(method))
    assert (await call(stack, method, stack.token(tenant, others)))[0] == Code.PERMISSION_DENIED
    assert (await call(stack, method, stack.token(tenant, EVERY_SCOPE), b"\xff"))[0] == Code.INVALID_ARGUMENT


async def test_another_tenants_id_is_not_found(stack, client, tenant, model):
    await define(client, model, "mine")
    session, workspace = await session_in_workspace(client)
    content = await client.content.put(b"mine", "keep")
    await client.credentials.SetCredential(SetCredentialRequest(name="mine", secret="mine"))
    waits = [Call("ask_user", {"question": "?"}), Call("remote", {})]
    model.in_order(Say(calls=[*waits, shell("true")]))
    tool = Tool("remote", "", print).declaration()
    ids = await _open_waits(client, session, tool, model)
    ids |= await _contact_ids(client)
    schedule = await schedules.create(client, session, delay="9d")
    for action in ("Get", "Pause", "Resume", "Trigger", "Delete", "Fire"):
        ids[f"{action}Schedule"] = schedule.id
    backtest = await backtests.start(client, "mine")
    ids |= dict.fromkeys(("GetEvaluation", "CancelEvaluation", "EndEvaluation", "ListCaseResults"), backtest)
    before = await journal(client, session)
    values = {
        "evaluation": backtest,
        "session": session,
        "workspace": workspace.id,
        "referrer": "keep",
        "ids": [content.id],
        "turn": 1,
        "step": 1,
        "seq": 1,
        "to_turn": 0,
        "tool": "shell",
        "arguments": '{"command": "touch theirs"}',
        "text": "Hello",
        "transcript": True,
        "happened": True,
        "path": "file",
        "sha": "0" * 40,
        "branch": "theirs",
        "message": "Theirs",
        "keep": ids["GetContact"],
        "merge": ids["MergeContacts"],
        "channel_type": "chat",
        "external_user_id": "stranger",
        "message_id": "1",
    }
    intruder = stack.token(f"{tenant}-2", EVERY_SCOPE)

    for name, method in METHODS.items():
        # Memory's own tests walk its calls in this way, with ids that need a distillation to make.
        if method.full_name.split(".")[2] == "memory":
            continue
        for phase in (PURGE_PHASE_SEAL, PURGE_PHASE_ERASE) if name.startswith("Purge") else (0,):
            own = {
                "GetAgent": {"name": "mine"},
                "DeleteCredential": {"name": "mine"},
                "FinishAuthorization": {"server": "mine"},
                "DeleteAgent": {"name": "mine"},
                **{each: {"name": "mine"} for each in ("ListRevisions", "CompareRevisions")},
                **{each: {"agent": "mine@1"} for each in ("SetRollout", "PromoteRevision", "RollBackAgent")},
                "StartEvaluation": {"agent": "mine"},
                "DiffRevisions": {"after": "mine@1"},
                "MoveSessions": {"to": "assistant"},
                "AdvanceErasure": {"id": "era_" + "0" * 24},
                "RestoreWorkspace": {"sha": ""},
                "CheckContentOwner": {"user": "ann"},
                "RecordUsage": {"key": "call", "model": "p:m"},
            }.get(name, {})
            request = _filled(
                GetMessageClass(method.input_type)(),
                values | {"id": ids.get(name, content.id), "phase": phase} | own,
            )
            if name not in NAME_NOTHING:
                code, details = await call(stack, method, intruder, request.SerializeToString())
                assert code == (Code.OK if name in KEYED_BY_TENANT else Code.NOT_FOUND), (name, details)

    assert await journal(client, session) == before
    assert await schedules.listed(client) == [schedule]
    assert await client.content.get(content.id) == b"mine"
    await client.content.put(b"not sealed", session)
    assert not list(Path(workspace.path).iterdir())
    assert not stack.sql("SELECT 1 FROM execution.fences WHERE tenant = %s", tenant)


async def _contact_ids(client):
    kept, other = await add(client, "sam", policy=CHANNEL_POLICY_ESCALATE), await add(client, "kim")
    for user, text in (("sam", "Held"), ("stranger", "Hello"), ("stranger", "000000")):
        await write(client, user, text)
    (request,) = (await client.access.ListAccessRequests(access.ListAccessRequestsRequest())).requests
    (held,) = (await client.access.ListHeldMessages(access.ListHeldMessagesRequest())).messages
    return {
        **dict.fromkeys(("GetContact", "PutContact"), kept.id),
        **dict.fromkeys(("UpdateChannel", "DescribeSender"), kept.channels[0].id),
        **dict.fromkeys(("ApproveAccess", "DenyAccess", "ReviewAccess"), request.id),
        **dict.fromkeys(("ResolveHeldMessage", "HoldMessage"), held.id),
        "MergeContacts": other.id,
        "RevokeInvite": (await client.access.CreateInvite(access.CreateInviteRequest())).invite.id,
        "RetryDelivery": (await client.outbox.ListDeliveries(ListDeliveriesRequest())).deliveries[0].id,
    }


async def _open_waits(client, session, tool, model):
    """Leaves a question and a client tool open in `session`, and an approval in another."""
    options = pb.TurnOptions(interactive=True, client_tools=[tool])
    await client.sessions.SubmitMessage(pb.SubmitMessageRequest(session=session, text="Go.", options=options))
    ids = {}
    async for event in client.watch(session):
        for name, kind in (("AnswerQuestion", "question_asked"), ("SubmitToolResult", "client_tool_called")):
            if hasattr(event, kind) and event.HasField(kind):
                ids[name] = getattr(event, kind).id
        if len(ids) == 2:
            break
    model.in_order(shell("true"))
    return ids | {
        "ResolveApproval": (await next_of(await client.ask("Go.", interactive=True), "approval_asked")).id
    }


def _filled(message, values):
    for field in message.DESCRIPTOR.fields:
        # A schedule has either a session or the options of new ones.
        if field.message_type and not field.is_repeated and field.name != "new_session":
            child = getattr(message, field.name)
            child.SetInParent()
            if (
                field.name in ("key", "manifest", "message", "sender", "checkpoint", "restore")
                or child.DESCRIPTOR.name == "SessionOptions"
            ):
                _filled(child, values)
        elif field.name in values and not field.message_type:
            message.MergeFrom(type(message)(**{field.name: values[field.name]}))
    return message


async def test_a_service_token_names_its_tenant_and_no_other_token_can(stack, client, tenant):
    method, request = (
        METHODS["GetSession"],
        pb.GetSessionRequest(session=(await client.session()).id).SerializeToString(),
    )
    header = {"retinue-tenant": tenant}
    assert (await call(stack, method, stack.token("*"), request, **header))[0] == Code.OK
    assert (await call(stack, method, stack.token("*"), request))[0] == Code.INVALID_ARGUMENT
    assert (await call(stack, method, stack.token("other"), request, **header))[0] == Code.PERMISSION_DENIED


async def test_health_is_open_and_reflection_is_not(stack, tenant):
    async with grpc.aio.insecure_channel(stack.endpoints["grpc"]) as channel:
        health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING
        reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        listing = [reflection_pb2.ServerReflectionRequest(list_services="")]
        # It sends nothing: grpc.aio reports a refusal that overtakes a write as INTERNAL.
        assert await reflect(iter([])).code() == Code.UNAUTHENTICATED
        answer = await reflect(
            iter(listing), metadata=[("authorization", f"Bearer {stack.token(tenant)}")]
        ).read()
    served = {each.name for each in answer.list_services_response.service}
    assert served >= {method.containing_service.full_name for method in METHODS.values()}
