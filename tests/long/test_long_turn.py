import pytest

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.clients import Tool
from retinue.models.scripted import Call
from tests.long.sizes import sizes
from tests.support.journals import all_of, outcome

pytestmark = [pytest.mark.slow, pytest.mark.long]


@sizes("steps", 200, 1500)
async def test_a_turn_of_many_steps_finishes_in_histories_of_bounded_length(stack, client, model, steps):
    model.keeps_requests = False
    # A few more, since a call that is retried uses up a reply.
    model.in_order(*(Call("update_todos", {"items": [{"text": str(n)}]}) for n in range(steps + 10)), "Done.")
    result = await outcome(client, limits=Limits(input_tokens=8000))

    assert (result.status, result.text) == ("completed", "Done.")
    assert len(await all_of(client, result.session, "assistant_message")) >= steps
    assert await all_of(client, result.session, "summary")
    query = f"WorkflowId = 'turn/{result.session}/1'"
    runs = [run async for run in (await stack.temporal()).list_workflows(query)]
    assert len(runs) > 1
    assert max(run.history_length for run in runs) < 1100


async def test_a_client_tools_result_of_5_mb_finishes_and_is_kept_whole(client, model):
    output = "0123456789" * 500_000
    model.each_turn(Call("dump", {}), "Done.")
    result = await outcome(client, tools=[Tool("dump", "", lambda: output)])

    (stored,) = await all_of(client, result.session, "tool_result")
    assert (result.text, len(model.results[0])) == ("Done.", 4000)
    assert await client.content.text(stored.output) == output
