"""What Temporal holds: enough for an SRE, none of the conversation, and nothing that stops a replay.

`RECORD_HISTORIES=NAME pytest tests/e2e/test_histories.py` adds this code's histories to the recorded ones.
"""

import asyncio
import json
import os
import socket
from pathlib import Path

import pytest
from temporalio.api.failure.v1 import Failure
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from retinue.api.contacts.v1.access_pb2 import ApproveAccessRequest, ListAccessRequestsRequest
from retinue.api.memory.v1.memory_pb2 import BackfillRelationsRequest
from retinue.api.sessions.v1.agents_pb2 import ContextSettings, Limits
from retinue.api.sessions.v1.sessions_pb2 import PurgeSessionRequest
from retinue.clients import Tool, Verdict
from retinue.core.errors import NotFound
from retinue.core.ids import own_workspace
from retinue.core.workflows import REEMBED, REMEMBER, TurnRef
from retinue.models.scripted import Call, Refuse, Say
from retinue.runtime.temporal.connection import CONVERTER
from retinue.worker.registry import RUNNER, WORKFLOWS
from tests.support import backtests, knowledge, schedules
from tests.support.channels import write
from tests.support.commits import noted_commits
from tests.support.histories import children, history_of, summaries
from tests.support.journals import define, next_of, outcome
from tests.support.memories import distilled, item, start_distilling
from tests.support.models import KEY, shell
from tests.support.samples import prose
from tests.support.teams import children_of, delegate, handoff, session_of, team
from tests.support.tenants import delete_tenant
from tests.support.user_data import erase_user
from tests.support.waiting import until

RECORDED = Path(__file__).with_name("histories")
SECRET = "xyzzy"
TEAM = """
    {name: triage, handoffs: [lead]}
    ---
    {name: lead, subagents: [helper, flow]}
    ---
    {name: helper}
    ---
    name: flow
    graph:
      nodes:
        - {name: work, agent: helper, prompt: xyzzy}
        - {name: look, tool: list_files}
        - {name: confirm, question: "xyzzy {{work}}?"}
        - {name: end, done: true}
      edges: [{from: work, to: [look, confirm]}, {from: look, to: end}, {from: confirm, to: end}]
"""


async def replay(history):
    await Replayer(workflows=WORKFLOWS, workflow_runner=RUNNER, data_converter=CONVERTER).replay_workflow(
        history
    )


async def eventful_histories(stack, client, models, model):
    """Every workflow, down most of its paths, with SECRET in everything that people and models write."""
    fallback = models.new()
    await define(
        client,
        model,
        instructions=SECRET,
        fallback_models=[fallback.name],
        limits=Limits(input_tokens=8000, wall_seconds=600),
    )
    session = (await client.session(SECRET, labels={SECRET: SECRET})).id
    fallback.annotator = lambda seen: Say(SECRET)
    model.in_order(*(Refuse(status, {"error": {"message": SECRET}}) for status in (500, 400)))
    calls = [
        Call(SECRET, SECRET, id=SECRET),
        Call("read_file", {"path": SECRET}),
        shell(f"echo {SECRET} | tee {SECRET}; exit 1"),
    ]
    fallback.in_order(
        Say(SECRET, [*calls, Call("remote", {}), Call("ask_user", {"question": SECRET})], SECRET), SECRET
    )
    person = {"on_approval": lambda asked: Verdict(True, SECRET), "on_question": lambda asked: SECRET}
    fallback.distiller = distilled(item(f"Likes {SECRET}", SECRET))
    await outcome(
        client, f"I like {SECRET}", session=session, tools=[Tool("remote", SECRET, lambda: SECRET)], **person
    )
    distilling = await history_of(stack, await start_distilling(stack, session))
    await outcome(client, f"{SECRET} {prose(50_000)}", session=session, **person)
    model.in_order(shell(SECRET))
    answer = await client.ask(SECRET, session=session, interactive=True)
    await next_of(answer, "approval_asked")
    await answer.cancel()
    await answer.result()
    await define(client, model, context=ContextSettings(hooks=["broken"]))
    await outcome(client, SECRET, session=session)
    names = {
        name: f"turn/{session}/{turn}"
        for turn, name in enumerate(("tools", "overflow", "cancelled", "failed"), 1)
    }
    found = {name: await history_of(stack, workflow) for name, workflow in names.items()}
    found["recovery"] = await history_of(stack, children(found["overflow"])[0])
    (commit,) = await noted_commits(client, own_workspace(session))
    found["enrichment"] = await history_of(stack, f"enrich/{own_workspace(session)}/{commit.sha}")
    found["distil"] = distilling
    await client.rewind(session, 0)
    (started,) = [each.seq async for each in client.records(session) if each.HasField("rewind_started")]
    found["rewind"] = await history_of(stack, f"rewind/{session}/{started}")
    backfill = await client.memory.BackfillRelations(BackfillRelationsRequest())
    found["backfill"] = await history_of(stack, backfill.workflow_id)
    temporal = await stack.temporal()
    ((tenant,),) = stack.sql("SELECT tenant FROM sessions.roots WHERE id = %s", session)
    await temporal.start_workflow(
        REMEMBER, TurnRef(tenant, session, 1), id=f"remember/{session}", task_queue="retinue"
    )
    found["remember"] = await history_of(stack, f"remember/{session}")
    await temporal.start_workflow(REEMBED, "model", id=f"reembed/{session}", task_queue="retinue")
    found["reembed"] = await history_of(stack, f"reembed/{session}")
    await knowledge.put(client, f"{SECRET}.md", SECRET, SECRET)
    ((collection,),) = stack.sql("SELECT id FROM memory.collections WHERE tenant = %s", tenant)
    found["indexing"] = await history_of(stack, f"index-collection/{tenant}/{collection}")
    await write(client, SECRET, SECRET)
    (request,) = (await client.access.ListAccessRequests(ListAccessRequestsRequest())).requests
    waiting = f"WorkflowId = 'access-request/{request.id}' AND RetinueState = 'pending_guardian'"
    await until(lambda: anext(temporal.list_workflows(waiting), None))
    await write(client, SECRET, (await client.access.ApproveAccess(ApproveAccessRequest(id=request.id))).code)
    found["access"] = await history_of(stack, f"access-request/{request.id}")
    async with stack.client(f"deleted-{session}") as leaving:
        await define(leaving, model, instructions=SECRET)
    deleting = asyncio.create_task(delete_tenant(stack, f"deleted-{session}"))
    erasing = asyncio.create_task(erase_user(client, SECRET))
    found |= await team_histories(stack, client, models)
    found["erasure"] = await history_of(stack, f"erase-user/{await erasing}")
    found["deletion"] = await history_of(stack, f"delete-tenant/{await deleting}")
    schedule = await schedules.create(client, session, SECRET, delay="0.2s")
    await schedules.endings(client, session, 5)
    found["schedule"] = await history_of(stack, f"schedule/{schedule.id}")
    backtest = await backtests.start(client, turns={"last": 1, "labels": {SECRET: SECRET}})
    await backtests.results(client, backtest)
    found["evaluation"] = await history_of(stack, f"evaluation/{backtest}")
    await client.sessions.PurgeSession(PurgeSessionRequest(session=session))
    await until(lambda: anext(temporal.list_workflows(f"WorkflowId = 'purge/{session}'"), None))
    return found | {"purge": await history_of(stack, f"purge/{session}")}


async def team_histories(stack, client, models):
    agents = await team(client, models, TEAM)
    agents["triage"].in_order(handoff("lead", SECRET))
    agents["lead"].in_order(Say(calls=[delegate("helper", SECRET), delegate("flow", SECRET)]), SECRET)
    agents["helper"].in_order(SECRET)
    session = await session_of(client, "triage")
    await outcome(client, SECRET, session=session, on_question=lambda asked: SECRET)
    (flow,) = (each for each in await children_of(client, session) if each.agent == "flow")
    return {
        name: await history_of(stack, f"turn/{id_}/1")
        for name, id_ in (("team", session), ("graph", flow.id))
    }


@pytest.mark.slow
async def test_histories_hold_no_conversation_text_and_replay(stack, client, models, model):
    found = await eventful_histories(stack, client, models, model)
    for name, history in found.items():
        stored = b"".join(event.SerializeToString() for event in history.events)
        assert (
            b"ses_" in stored
            or b"evl_" in stored
            or name in ("backfill", "access", "schedule", "erasure", "indexing")
        )
        assert (SECRET.encode() in stored, KEY.encode() in stored) == (False, False), name
        await replay(history)
        if release := os.environ.get("RECORD_HISTORIES"):
            record(history, RECORDED / f"{release}-{name}.json")
    shown = set(summaries(found["tools"]))
    assert shown >= {
        "model call 1",
        "retry after server_error",
        "model call 1 on fallback 1",
        "shell",
        "unknown tool",
    }


def record(history, path):
    path.parent.mkdir(exist_ok=True)
    text = json.dumps(history.to_json_dict(), separators=(",", ":"))
    path.write_text(text.replace(f"@{socket.gethostname()}", "@host") + "\n")


async def test_recorded_histories_of_every_workflow_replay():
    histories = [
        WorkflowHistory.from_json(path.stem, path.read_text()) for path in sorted(RECORDED.glob("*.json"))
    ]
    for history in histories:
        await replay(history)
    kinds = {
        each.events[0].workflow_execution_started_event_attributes.workflow_type.name for each in histories
    }
    assert len(kinds) == len(WORKFLOWS)


async def test_a_waiting_workflow_says_what_it_waits_for(stack, tenant, client, model):
    model.in_order(shell("true"))
    answer = await client.ask("Go.", interactive=True)
    temporal = await stack.temporal()
    query = (
        f"RetinueTenant = '{tenant}' AND RetinueAgent = 'assistant' AND RetinueState = 'waiting_for_approval'"
    )
    found = await until(lambda: anext(temporal.list_workflows(query), None))
    await answer.cancel()
    assert found.id == f"turn/{answer.session}/1"


@pytest.mark.parametrize(
    ("error", "reason"), [(KeyError(SECRET), "KeyError"), (NotFound(SECRET, "GONE"), "GONE")]
)
async def test_a_failure_keeps_only_its_type_and_reason(error, reason):
    failure = Failure()
    try:
        raise error from ValueError(SECRET)
    except Exception as raised:
        await CONVERTER.encode_failure(raised, failure)
    assert (failure.message, SECRET in str(failure)) == (reason, False)
