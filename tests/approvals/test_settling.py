import re
from pathlib import Path

import pytest

from retinue.api.execution.v1 import execution_pb2 as ledger
from retinue.api.sessions.v1.operations_pb2 import SettleCallRequest
from retinue.core import scopes
from retinue.core.errors import FailedPrecondition, InvalidArgument, NotFound, PermissionDenied
from tests.support.approvals import answers, relaying
from tests.support.journals import all_of, outcome, session_in_workspace
from tests.support.models import shell
from tests.support.teams import apply
from tests.support.waiting import until


@pytest.fixture
async def operator(stack):
    async with stack.client("office", [scopes.OPERATOR], subject="sre") as operator:
        yield operator


def lose_lease(stack, workspace):
    change = "UPDATE execution.calls SET owner = 'dead', lease_time = '2000-01-01' WHERE workspace = %s"
    return stack.sql(f"{change} RETURNING session", workspace.id)[0][0]


@pytest.fixture
async def session(stack, client, model):
    """Its one call has an unknown outcome, since its lease was lost. The same call again ends at once."""
    model.script = relaying(shell("[ -e begun ] || { touch begun; sleep 60; }"))
    session, workspace = await session_in_workspace(client)
    answer = await client.ask("Go.", session=session, pre_approved=True)
    await until(Path(workspace.path, "begun").exists)
    lose_lease(stack, workspace)
    assert "outcome unknown" in (await answer.result()).text
    return session


async def states(operator, session, state=ledger.CALL_STATE_UNSPECIFIED):
    listed = await operator.execution.ListCalls(ledger.ListCallsRequest(state=state, page_size=1000))
    return [each.state for each in listed.calls if each.key.session == session]


async def test_a_call_that_happened_is_reported_once_and_still_repeats_only_with_approval(
    client, operator, tenant, session
):
    async def settle(**fields):
        place = dict(tenant=tenant, session=session, turn=1, step=1)
        return await operator.operations.SettleCall(SettleCallRequest(**place | fields))

    with pytest.raises(InvalidArgument, match="happened"):
        await settle()
    for elsewhere in ({"position": 1}, {"step": 2}, {"turn": 2}, {"tenant": "other"}):
        with pytest.raises(NotFound, match="has no unknown outcome"):
            await settle(happened=True, **elsewhere)
    assert await states(operator, session, ledger.CALL_STATE_UNKNOWN)

    assert await settle(happened=True, note="It is on the statement.") == await settle(happened=True)
    with pytest.raises(FailedPrecondition, match="the other way"):
        await settle(happened=False)

    _, told = await answers(client, session)
    assert re.search("did take effect.*It is on the statement", told)
    assert (await all_of(client, session, "user_message"))[1].settlement.operator == "sre"
    assert await states(operator, session) == [ledger.CALL_STATE_HAPPENED]
    assert not await states(operator, session, ledger.CALL_STATE_UNKNOWN)
    assert "needs a fresh approval" in (await outcome(client, session=session, pre_approved=True)).text


async def test_a_tenant_lists_only_its_own_unknown_outcomes_until_they_are_settled(
    stack, client, operator, tenant, session
):
    request = ledger.ListUnknownCallsRequest()
    (listed,) = (await client.execution.ListUnknownCalls(request)).calls
    assert (listed.key.session, listed.tool) == (session, "shell")
    async with stack.client(f"{tenant}-2") as other:
        assert not (await other.execution.ListUnknownCalls(request)).calls
    async with stack.client_with(stack.user_token(tenant, "ana")) as user:
        with pytest.raises(PermissionDenied):
            await user.execution.ListUnknownCalls(request)

    settling = SettleCallRequest(tenant=tenant, session=session, turn=1, step=1, happened=True)
    await operator.operations.SettleCall(settling)
    assert not (await client.execution.ListUnknownCalls(request)).calls


async def test_a_call_that_did_not_happen_may_be_made_again(stack, client, operator, tenant, session):
    done = stack.run("calls", "settle", session, "1", "1.0", "--not-happened", "--tenant", tenant)
    assert done.returncode == 0, done.stderr

    assert "did not take effect" in (await answers(client, session))[1]
    assert await states(operator, session) == [ledger.CALL_STATE_NOT_HAPPENED]
    await outcome(client, session=session, pre_approved=True)
    assert not (await all_of(client, session, "tool_result"))[-1].is_error


async def test_a_call_of_a_graphs_node_is_reported_at_the_top_and_the_graph_does_not_run_again(
    stack, client, operator, tenant
):
    node = "{name: pay, tool: shell, arguments: {command: 'touch begun; sleep 60'}}"
    graph = f"{{start: pay, nodes: [{node}, {{name: end, done: true}}], edges: [{{from: pay, to: end}}]}}"
    await apply(client, f"{{name: payroll, graph: {graph}}}")
    session, workspace = await session_in_workspace(client, agent="payroll")
    answer = await client.ask("Go.", session=session, pre_approved=True)
    await until(Path(workspace.path, "begun").exists)
    child = lose_lease(stack, workspace)
    await answer.result()

    request = SettleCallRequest(tenant=tenant, session=child, turn=1, step=1, happened=True)
    await operator.operations.SettleCall(request)

    assert (await answers(client, session))[1] == "Done."
    assert (await all_of(client, session, "user_message"))[1].settlement.happened
    assert len(await all_of(client, session, "child_started")) == 1
