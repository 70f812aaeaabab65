"""Calls to an MCP server that is down, or that dies."""

import json
from contextlib import suppress

import pytest
from temporalio.service import RPCError

from retinue.api.execution.v1.execution_pb2 import CallKey, RunCallRequest
from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.cli.stack.launches import TOGETHER
from retinue.core import scopes
from retinue.core.ids import own_workspace
from retinue.models.scripted import Call, Say
from tests.execution.extensions.bench import HttpServer, calls
from tests.support.approvals import answers, pending, resolve
from tests.support.histories import history_of, summaries
from tests.support.journals import all_of, next_of, outcome
from tests.support.models import said
from tests.support.stack import LocalStack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
COUNT = Call("trial__count", {})
STAFF_RULE = {"effect": "ask", "tool": "trial__context", "approver_scope": "desk", "defer": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def server(folder):
    server = HttpServer(folder)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, server):
    servers = json.dumps({"trial": {"url": server.url, "read_only": ["echo"], "rules": [STAFF_RULE]}})
    settings = {"RETINUE_EXECUTION__MCP_SERVERS": servers, "RETINUE_EXECUTION__MCP_LISTING_SECONDS": "60"}
    with LocalStack(tmp_path_factory.mktemp("home"), models.server.url, **settings) as stack:
        yield stack


@pytest.fixture
async def down(client, server, folder):
    """The server has listed its tools, and is stopped."""
    await outcome(client)
    server.stop()
    (folder / "calls").unlink(missing_ok=True)
    yield
    server.stop()
    server.start()


async def until_retrying(stack, session, turn, tool):
    handle = (await stack.temporal()).get_workflow_handle(f"turn/{session}/{turn}")

    async def has_timer():
        # Its workflow may not have started yet.
        with suppress(RPCError):
            return f"retry {tool}, which was not sent" in summaries(await handle.fetch_history())

    await until(has_timer)


async def test_approved_calls_and_a_read_outlast_the_server_and_retinue_restarting(
    stack, client, model, server, folder, down
):
    def script(seen):
        wanted = {
            "Go.": Call("trial__context", {}),
            "Count!": COUNT,
            "Say it.": Call("trial__echo", {"text": "hi"}),
        }
        return Say("Done.") if seen.messages[-1].role == "tool" else Say(calls=[wanted[said(seen)]])

    model.script = script
    later = (await outcome(client, pre_approved=True)).session
    writing, reading = await client.ask("Count!", interactive=True), await client.ask("Say it.")
    asked = await next_of(writing, "approval_asked")
    await resolve(client, asked)
    await until_retrying(stack, writing.session, 1, "trial__count")
    await until_retrying(stack, reading.session, 1, "trial__echo")

    # The new execution service has never seen the server's tools.
    stack.kill(TOGETHER)
    stack.up()
    async with stack.client("office", ["approve:desk"]) as staff:
        await resolve(staff, *await pending(staff))
    await until_retrying(stack, later, 2, "trial__context")
    server.start()

    for answer, output in ((writing, "1"), (reading, "hi")):
        assert (await answer.result()).status == "completed"
        assert [each.output.value for each in await all_of(client, answer.session, "tool_result")] == [output]
    assert len(calls(folder, "count")) == 1
    await answers(client, later)
    assert f"{later}/2/1/0" in (await all_of(client, later, "tool_result"))[-1].output.value


async def test_a_call_that_is_cancelled_or_given_up_is_never_sent(
    stack, client, tenant, model, server, folder, down
):
    model.each_turn(COUNT, "Done.")
    answer = await client.ask("Go.", pre_approved=True)
    await next_of(answer, "assistant_message")
    await until_retrying(stack, answer.session, 1, "trial__count")
    await answer.cancel()
    assert (await answer.result()).status == "cancelled"
    (cancelled,) = await all_of(client, answer.session, "tool_result")
    assert cancelled.reason in ("not_run", "cancelled")

    session = (await outcome(client, pre_approved=True, limits=Limits(tool_retry_seconds=0.4))).session
    assert "Nothing was sent to the MCP server trial" in model.results[0]
    assert any("not sent" in each for each in summaries(await history_of(stack, f"turn/{session}/1")))
    server.start()
    key = CallKey(session=session, turn=1, step=1)
    late = RunCallRequest(key=key, tool="trial__count", arguments="{}", workspace=own_workspace(session))
    async with stack.client(tenant, [scopes.INTERNAL]) as worker:
        assert (await worker.execution.RunCall(late)).result.reason == "server_unavailable"
    assert calls(folder, "count") == []


async def test_a_call_that_may_have_been_sent_is_not_retried(client, model, server, folder, down):
    server.start()
    model.each_turn(Call("trial__die", {}), "Done.")
    session = (await outcome(client, pre_approved=True)).session
    assert [each.reason for each in await all_of(client, session, "tool_result")] == ["outcome_unknown"]
    assert len(calls(folder, "die")) == 1
