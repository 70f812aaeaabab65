"""Understanding a turn."""

import re

import httpx2
import pytest
from playwright.async_api import expect

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.models.scripted import Call, Refuse, Say
from tests.memory.client import MemoryClient, claim
from tests.support.journals import all_of, define, outcome, session_in_workspace
from tests.support.knowledge import put, search
from tests.support.samples import prose
from tests.support.teams import delegate
from tests.support.waiting import until

pytestmark = pytest.mark.slow

POLICY = "def may_return(days):\n    return days <= 30\n"
RETURNS = "# Returns\n\nA kettle can be sent back within thirty days of delivery, in <any> condition."


def citing(seen):
    marker = re.search(r'marker="(\S+)"', "\n".join(each.text for each in seen.messages))[1]
    text = f"Yes. A kettle can go back within **30 days** {marker}, and `policy.py` now says so too."
    return Say(text, usage=(4000, 60))


async def test_a_turn_shows_its_steps_its_context_its_recall_and_its_commit(
    stack, tenant, client, models, model, person, collector
):
    await put(client, "returns.md", RETURNS)
    async with MemoryClient(stack, tenant) as memory:
        await memory.add("I bought the blue kettle on 3 December.")
        await memory.add_item(claim("The kettle was a gift", kind="fact"))
    helper = models.new("openai", "helper")
    helper.each_turn("Order 1042 was delivered on 5 December.")
    await define(client, helper, "orders")
    await define(
        client, model, subagents=[{"agent": "orders"}], collections={"names": ["help"]}, passage_tokens=500
    )
    model.annotator = lambda seen: Say("The code now follows the returns policy.")
    write = Call("write_file", {"path": "policy.py", "content": POLICY})
    model.in_order(
        Refuse(500, {"error": {"message": "The server is overloaded."}}),
        Say(calls=[delegate("orders", "When did the kettle arrive?")], usage=(3000, 40)),
        Say(calls=[write, Call("read_file", {"path": "missing.txt"})], usage=(3000, 100)),
        citing,
    )
    session, _ = await session_in_workspace(client, name="kettle-return")
    await outcome(client, "Can I send the kettle back?", session=session, pre_approved=True)

    await person.opens("sessions/kettle-return")
    await person.sees("returns.md › Returns")
    await person.follows("Inspect turn 1")
    steps = person.role("region", "Timeline").get_by_role("link")
    await expect(steps.locator("b")).to_have_text(
        [
            *("Message", "Recall", "Attempt 1 failed", "Model call 1", "delegate_to_orders", "orders"),
            *("Model call 2", "write_file", "read_file", "Model call 3", "Commit and end"),
        ]
    )
    # 4,000 tokens at $3 a million, and 60 at $15.
    await expect(steps.filter(has_text="Model call 3")).to_contain_text("4,060 tokens$0.013")
    await person.sees("What the model was shown", "1 failed")
    await person.checks_view("turn")

    await person.follows("Model call 2")
    await person.page.reload()
    for part in ("Instructions", "Current turn"):
        await person.page.locator("summary", has_text=part).first.click()
    await person.sees("You are under test.", "When did the kettle arrive?")
    await person.checks_view("turn-model")
    await person.follows("Attempt 1 failed")
    await expect(person.role("alert")).to_contain_text("overloaded")
    await person.follows("write_file")
    await person.sees("+    return days <= 30")
    await person.checks_view("turn-tool")

    history = await person.role("link", "Temporal history").get_attribute("href")
    assert history.startswith(stack.endpoints["temporal_ui"])
    async with httpx2.AsyncClient() as http:
        described = await http.get(history.replace("/namespaces/", "/api/v1/namespaces/"))
    assert described.json()["workflowExecutionInfo"]["execution"]["workflowId"] == f"turn/{session}/1"
    trace = await person.role("link", "Trace").get_attribute("href")

    await person.follows("Recalled")
    (recall,) = await all_of(client, session, "memory_recalled")
    await person.sees("blue kettle on 3 December", "Shares words", f"Score {recall.reasons[0].score:.2f}")
    await person.sees("in <any> condition", "Cited in the answer")
    (passage,) = (await search(client, "Can I send the kettle back?")).hits
    await person.sees(f"Score {passage.score:.2f} meaning +{passage.signals['meaning']:.2f}")
    await person.sees_no("Nothing was recalled")
    await person.checks_view("turn-recalled")
    for link, heading in (("help", "help"), ("Open the item", "The kettle was a gift")):
        await person.follows(link)
        await expect(person.role("heading", heading)).to_be_visible()
        await person.page.go_back()

    await person.follows("Changes")
    await person.sees("+def may_return(days):", "1 file, +2 −0", "The code now follows the returns policy.")
    await person.checks_view("turn-changes")

    await person.follows("Timeline")
    await steps.filter(has_text="subagent").click()
    await person.follows("Inspect its turn")
    await person.sees("Order 1042 was delivered on 5 December.")
    await person.follows("Changes")
    await person.sees("This turn changed no file")
    await until(lambda: collector.spans(trace.removeprefix("https://traces.example/trace/")))


async def test_compaction_is_a_step_and_what_it_replaced_is_shown_as_left_out(client, model, person):
    await define(client, model, limits=Limits(input_tokens=8000), tools={"names": []})
    for turn in range(1, 8):
        await outcome(client, f"Goal {turn}: {prose(9000, turn)}", session="talk")
        if await all_of(client, "talk", "summary"):
            break
    await person.opens("turns/talk")
    await expect(person.role("heading", f"Turn {turn}")).to_be_visible()
    await expect(person.role("link", "Compaction")).to_contain_text("→")
    await person.text("the summary stands for them").first.click()
    await person.sees("Goal 1:")
    await person.checks_view("turn-compaction")
    await person.follows("Summary")
    await person.sees("The story so far.")

    await person.opens("turns/talk/1/recalled", token="")
    await person.sees("Nothing was recalled")
    await person.opens("turns/talk/99", token="")
    await person.sees("The session talk has no turn 99.")
