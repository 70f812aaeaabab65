"""Rotating keys and revoking tokens while each role has a process of its own."""

import asyncio
from contextlib import aclosing, contextmanager

import grpc
import httpx2
import pytest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub
from sqlalchemy import make_url
from standardwebhooks import Webhook
from temporalio.api.enums.v1 import EventType

from retinue.api.contacts.v1 import access_pb2 as access
from retinue.cli.roles import Role
from retinue.cli.stack import programs
from retinue.cli.stack.launches import launches
from retinue.cli.stack.state import State
from retinue.clients import AsyncClient
from retinue.contacts.crypto import Crypto
from retinue.core import errors, scopes
from retinue.models.scripted import Say
from retinue.runtime.auth.keys import HomeKeys
from retinue.runtime.auth.tokens import RenewedToken, Tokens
from retinue.runtime.settings.services import Services
from tests.support.channels import Receiver, add, write
from tests.support.journals import define, outcome
from tests.support.models import Gate
from tests.support.servers import free_ports, running
from tests.support.stack import LocalStack
from tests.support.waiting import eventually, until

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    with LocalStack(tmp_path_factory.mktemp("keys"), models.server.url, split=True) as stack:
        stack.tokens = Tokens(HomeKeys(stack.home))
        yield stack


@pytest.fixture
async def local_client(stack, tenant, model, models, monkeypatch):
    """It signs its own tokens with the home's key, as the commands do."""
    monkeypatch.setenv("RETINUE_HOME", str(stack.home.path))
    monkeypatch.setattr(models.default, "script", lambda seen: Say("Done."))
    return AsyncClient(tenant=tenant)


async def retinue(stack, *arguments, **options):
    done = await asyncio.to_thread(stack.run, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@contextmanager
def replaced(stack, role, **environment):
    """Runs `role` with other settings. Afterwards it is down."""
    usual = launches(stack.home, State.load(stack.home), programs.install(programs.STACK, print), "default")
    launch = next(each for each in usual if each.name == role)
    if role in State.load(stack.home).alive():
        stack.kill(role)
    variables = stack.environment | launch.environment | environment
    with running(launch.command, stack.home.logs / f"{role}.log", env=variables):
        eventually(launch.is_ready)
        yield


async def test_a_rotation_loses_no_message_and_no_secret(stack, local_client, tenant):
    async def converse():
        statuses = []
        while not retired.is_set():
            statuses.append((await outcome(client, session="busy")).status)
        return statuses

    def sealed():
        return stack.sql(
            "SELECT sealed_secret FROM contacts.webhooks WHERE tenant = %s UNION ALL "
            "SELECT sealed_data FROM contacts.deliveries WHERE tenant = %s AND sealed_data IS NOT NULL",
            tenant,
            tenant,
        )

    retired, old_key = asyncio.Event(), Crypto(stack.home.signing_key.read_text())
    async with local_client as client, stack.client(tenant) as earlier:
        with Receiver() as receiver:
            await receiver.serve(stack, tenant)
            receiver.status = 503
            await add(client, "sam")
            await write(client, "sam", "Hello")
            await until(lambda: receiver.refused)
            conversation = asyncio.create_task(converse())

            await retinue(stack, "keys", "rotate")
            await earlier.session()
            ring = Crypto(lambda: [stack.home.signing_key.read_text(), *old_key.keys()])
            await until(lambda: not any(ring.reencrypt(each) for (each,) in sealed()))
            assert len(sealed()) == 2
            await retinue(stack, "keys", "retire")
            with pytest.raises(errors.Unauthenticated):
                await earlier.session()
            retired.set()

            receiver.status = 200
            assert set(await conversation) == {"completed"}
            await receiver.wait_for("reply")
    headers, body = receiver.taken[0]
    assert Webhook(receiver.secret).verify(body, headers)["data"]["text"] == "Done."


async def test_an_accepted_message_waits_while_roles_disagree_on_keys(stack, local_client):
    async def worker_has_tried():
        history = await temporal.get_workflow_handle(f"turn/{session.id}/1").fetch_history()
        return EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED in [each.event_type for each in history.events]

    async def is_started():
        return [each async for each in temporal.list_workflows(f"RetinueSession = '{session.id}'")]

    temporal, key = await stack.temporal(), "a key that only the worker has so far"
    async with local_client as client:
        with replaced(stack, "worker", RETINUE_AUTH__USE_HOME_KEYS="false", RETINUE_AUTH__SIGNING_KEY=key):
            session = await client.session()
            answer = await client.ask("Go.", session=session.id)
            await until(is_started)
            await until(worker_has_tried)
            stack.home.signing_key.with_name("other-signing-keys").write_text(key)
            assert (await answer.result()).status == "completed"
    await retinue(stack, "up", "--detach")


async def test_invites_and_codes_outlive_a_change_of_the_contacts_key(stack, local_client):
    old, new = "the contacts key, until it is rotated", "the contacts key, once it has been rotated"
    invitation = access.CreateInviteRequest(request_id="once")
    async with local_client as client:
        with replaced(stack, "contacts", RETINUE_CONTACTS__SECRET_KEY=old):
            invite = await client.access.CreateInvite(invitation)
            await write(client, "sam", "Hello")
            (request,) = (await client.access.ListAccessRequests(access.ListAccessRequestsRequest())).requests
            approval = access.ApproveAccessRequest(id=request.id, request_id="once")
            code = (await client.access.ApproveAccess(approval)).code
        ring = {"RETINUE_CONTACTS__SECRET_KEY": new, "RETINUE_CONTACTS__OTHER_SECRET_KEYS": old}
        with replaced(stack, "contacts", **ring):
            assert await client.access.CreateInvite(invitation) == invite
            assert (await client.access.ApproveAccess(approval)).code == code
            assert (await write(client, "sam", code)).reason == "verified"
            assert (await write(client, "ana", invite.token)).reason == "verified"
    await retinue(stack, "up", "--detach")


async def test_only_a_role_takes_a_refusal_of_its_key_for_an_outage(stack, tenant):
    async def failure(scope):
        token = RenewedToken(Tokens("a key that this stack does not accept"), "x", tenant, [scope])
        async with AsyncClient(stack.endpoints["grpc"], token, patience=0) as client:
            with pytest.raises(errors.RetinueError) as refused:
                await client.session()
        return refused.value.code, refused.value.reason

    assert await failure("internal") == ("UNAVAILABLE", "KEYS_DIFFER")
    assert await failure("sessions.write") == ("UNAUTHENTICATED", "INVALID_TOKEN")


async def test_a_client_that_signs_its_own_tokens_watches_on_past_a_retired_key(stack, local_client, tenant):
    async with local_client as client:
        session = (await outcome(client)).session
        async with aclosing(client.watch(session)) as own, stack.client(tenant) as other:
            fixed = other.watch(session)
            await anext(own), await anext(fixed)
            for step in ("rotate", "retire"):
                await retinue(stack, "keys", step)
            with pytest.raises(errors.Unauthenticated, match="no longer accepted"):
                _ = [each async for each in fixed]
            await outcome(client, session=session)
            while (await anext(own)).turn < 2:
                pass


async def accepts(address, token):
    """Asks for reflection, which every role serves."""
    async with grpc.aio.insecure_channel(address) as channel:
        call = ServerReflectionStub(channel).ServerReflectionInfo(
            iter([]), metadata=[("authorization", f"Bearer {token}")]
        )
        return {grpc.StatusCode.OK: True, grpc.StatusCode.UNAUTHENTICATED: False}[await call.code()]


async def test_a_revocation_reaches_every_role_while_sessions_is_down(stack, local_client, tenant, model):
    async def accepting(token):
        return {role for role in others if await accepts(state.address(role), token)}

    async def is_refused_everywhere():
        return not await accepting(token)

    state, others = State.load(stack.home), set(Role) - {Role.SESSIONS}
    token, kept, asked = stack.token(tenant), stack.token(tenant), Gate()
    body = {"model": "assistant", "stream": True, "messages": [{"role": "user", "content": "Go."}]}
    async with local_client as client:
        await define(client, model)
    model.in_order(asked.then("Late."))
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60) as http,
        http.stream("POST", f"{stack.endpoints['http']}/v1/chat/completions", json=body) as reply,
    ):
        await until(asked.reached)
        stack.kill("sessions")
        assert await accepting(token) == others
        await retinue(stack, "token", "revoke", "-", stdin=token.encode())
        await until(is_refused_everywhere)
        assert b"revoked" in await reply.aread()
    assert await accepting(kept) == others

    asked.open()
    await retinue(stack, "up", "--detach")
    assert not await accepts(stack.endpoints["grpc"], token)


async def test_memory_and_the_gateway_need_only_a_database_to_check_and_revoke_tokens(
    stack, tenant, tmp_path
):
    async def status(token):
        headers = {"Authorization": f"Bearer {token}"}
        return (await http.post("/v1/memory/search", json={"query": "a"}, headers=headers)).status_code

    async def is_refused():
        return await status(token) == 401

    stack.sql("CREATE DATABASE alone")
    own, web, closed = (f"127.0.0.1:{port}" for port in free_ports(3))
    url = make_url(stack.endpoints["postgres"]).set(database="alone").render_as_string(False)
    settings = {
        **{f"RETINUE_SERVICES__{name.upper()}": closed for name in Services.model_fields},
        "RETINUE_SERVICES__MEMORY": own,
        "RETINUE_SERVER__LISTEN": own,
        "RETINUE_GATEWAY__LISTEN": web,
        "RETINUE_TEMPORAL__ADDRESS": closed,
        "RETINUE_DATABASE__URL": url,
        "RETINUE_AUTH__SIGNING_KEY": "k" * 32,
    }
    token, kept = (Tokens("k" * 32).issue("x", tenant, scopes.CLIENT, 600) for _ in range(2))
    command, environment = stack.command("serve", "memory", "gateway", **settings)
    with running(command, tmp_path / "log", env=environment):
        await until(lambda: "serving memory, gateway" in (tmp_path / "log").read_text())
        async with httpx2.AsyncClient(base_url=f"http://{web}", timeout=60) as http:
            assert await status(token) == 200
            await retinue(stack, "token", "revoke", token, **settings)
            await until(is_refused)
            assert await status(kept) == 200
