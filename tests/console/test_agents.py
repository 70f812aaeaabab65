"""Editing agents, judging their revisions, and rolling those out."""

import json
import re

import pytest
from playwright.async_api import expect

from retinue.api.sessions.v1 import evaluations_pb2, feedback_pb2, rollouts_pb2
from retinue.api.sessions.v1.sessions_pb2 import GetSessionRequest
from retinue.models.scripted import Call, Say
from tests.support import backtests
from tests.support.journals import define, outcome
from tests.support.models import Gate
from tests.support.rollouts import apply, draft, get

pytestmark = pytest.mark.slow

EDITOR = "Definition as YAML"


def support(model, days=30, description="Answers <b>customers</b>."):
    return (
        f"name: support\ndescription: {description}\nmodel: {model.name}\ntemperature: 0\n"
        "tools: [memory_search, write_file]\npermission_rules: [{effect: allow, tool: write_file}]\n"
        f"instructions: |\n  Be brief.\n  Returns: {days} days.\n"
    )


async def standing(client):
    rollout = (await client.agents.ListRevisions(rollouts_pb2.ListRevisionsRequest(name="support"))).rollout
    return rollout.live_revision, rollout.candidate_revision, rollout.percent


async def confirms(person, button):
    await person.role("dialog").get_by_role("button", name=button, exact=True).click()
    await expect(person.role("dialog")).to_have_count(0)


async def test_an_edit_is_checked_and_replaces_nobody_elses(client, model, person):
    editor = person.page.get_by_label(EDITOR)
    await person.opens("agents")
    await person.follows("New agent")
    await person.types(EDITOR, "name: engineer\n")
    await person.sees("The name engineer is taken")
    await person.types(EDITOR, support(model).replace("temperature: 0", "temperature: 9\nmodle: x"))
    await person.sees("Line 5")
    await expect(person.role("button", "Save as live")).to_be_disabled()
    await person.checks_view("agent-problems")
    await person.types(EDITOR, support(model))
    await person.presses("Save as live")
    await confirms(person, "Make it live")
    await person.sees("Revision 1 is live.")

    await person.follows("Edit")
    await expect(editor).to_have_value(re.compile("Returns: 30 days"))
    mine = (await editor.input_value()).replace("30 days", "60 days")
    await editor.fill(mine)
    await person.page.reload()
    await expect(editor).to_have_value(mine)
    await expect(person.role("button", "Save as draft")).to_be_enabled()
    await draft(client, support(model, description="Theirs."))
    # Unless the page has noticed by itself, the save must.
    await person.role("button", "Save as draft").dispatch_event("click")
    await person.sees("While you were editing, revision 2 was saved.", "+description: Theirs.")
    await person.checks_view("agent-conflict")
    await person.presses("Keep both changes")
    await person.presses("Save as draft")
    await person.sees("Revision 3 is saved as a draft.")
    both = await get(client, "support@3")
    assert (both.description, both.instructions) == ("Theirs.", "Be brief.\nReturns: 60 days.\n")
    assert await standing(client) == (1, 0, 0)

    await person.page.get_by_label("Changes from").select_option("2")
    changed = person.page.locator(".diff .added pre, .diff .removed pre")
    await expect(changed).to_have_text(["-  Returns: 30 days.", "+  Returns: 60 days."])
    await person.checks_view("agent-revisions")
    await person.follows("Agents")
    await person.sees("Answers <b>customers</b>.")
    await person.checks_view("agents")


async def test_a_draft_is_rolled_out_compared_promoted_and_rolled_back(stack, tenant, client, model, person):
    await apply(client, support(model))
    await draft(client, support(model, 60))
    pinned = (await client.session(agent="support@1", user="ann")).id
    await outcome(client, "How long?", session=pinned)
    await person.opens("agents/support")
    await person.presses("Roll out")
    await person.types("Percent of users", "100")
    await person.checks_view("agent-rollout")
    await confirms(person, "Set the share")
    assert await standing(client) == (1, 2, 100)

    session = (await client.session(agent="support", user="bob")).id
    await outcome(client, "How long?", session=session)
    await person.opens(f"sessions/{session}")
    await person.presses("Turn 1 was bad")
    await expect(person.role("button", "Turn 1 was bad")).to_have_attribute("aria-pressed", "true")
    await person.presses("Comment on turn 1")
    await person.types("Comment", "Too <i>short</i>.")
    await confirms(person, "Save")
    (given,) = (await client.sessions.ListFeedback(feedback_pb2.ListFeedbackRequest())).feedback
    assert (given.HasField("score"), given.score, given.revision) == (True, 0, 2)
    await person.follows("Inspect turn 1")
    await person.sees("Too <i>short</i>.")
    await person.follows("support@2")
    await person.sees("Returns: 60 days.")

    await person.follows("Compare")
    completed = person.role("region", "Completed").get_by_role("listitem")
    await expect(completed).to_have_text([re.compile(r"Revision 2 Candidate100\.0% .*1 turn, 1 unit")])
    await person.page.get_by_label("Period").select_option("7")
    await expect(completed).to_have_text([re.compile("Revision 1 Live"), re.compile("May be chance")])
    await person.checks_view("agent-comparison")

    await person.presses("Promote")
    await confirms(person, "Promote")
    assert await standing(client) == (2, 0, 0)
    await person.follows("Revisions")
    await person.follows("1 pinned session")
    await person.presses("Move pinned")
    await confirms(person, "Move")
    await person.sees("Moved 1 session and 0 schedules.")
    assert (await client.sessions.GetSession(GetSessionRequest(session=pinned))).session.agent == "support"
    await person.presses("Roll back")
    await person.sees("Roll back to revision 1")
    await confirms(person, "Roll back")
    assert await standing(client) == (1, 0, 0)

    await person.opens("agents/support/revisions", stack.token(tenant, ["sessions.read"]))
    await person.page.reload()
    await person.sees("Rolled back to revision 1")
    await expect(person.role("main").get_by_role("button")).to_have_count(0)
    await expect(person.role("link", "Edit")).to_have_count(0)


def answer_by_policy(seen):
    days = re.search(r"Returns: (\d+)", seen.system)[1]
    if days == "60" and any("my order" in each.text for each in seen.messages):
        return Say(calls=[Call("memory_search", {"query": "order 1042"})])
    if "Note it down" in seen.messages[-1].text:
        return Say(calls=[Call("write_file", {"path": "period.txt", "content": f"{days} days\n"})])
    return Say(f"You have {days} days to send it back.")


def prefer_longer_period(seen):
    is_first = re.search("(?s)60 days.*30 days", seen.messages[0].text)
    return json.dumps({"reason": "It is kinder.", "better": "first" if is_first else "second"})


async def test_a_backtest_shows_each_turn_before_and_after(client, models, model, person):
    judge, gate = models.new(), Gate()
    judge.script = gate.then(prefer_longer_period)
    model.script = answer_by_policy
    await apply(client, support(model))
    await draft(client, support(model, 60))
    for user, message in {"ann": "Where is my order?", "bob": "How long do I have? Note it down."}.items():
        await outcome(client, message, session=(await client.session(agent="support", user=user)).id)

    await person.opens("agents/support/backtests")
    await person.sees("No backtests yet")
    await person.presses("New backtest")
    await person.types("Judge of answers", judge.name)
    await person.checks_view("backtest-new")
    await confirms(person, "Start")
    await person.sees("1 of 2 done", "no recorded call matches it: memory_search")
    gate.open()
    await person.follows("How long do I have?")
    await person.sees("The rerun is better", "1 better, 0 worse, 0 tied")
    await expect(person.page.locator("del, ins")).to_have_text(["30", "60"])
    await expect(person.page.locator(".diff .added pre")).to_have_text(["+30 days", "+60 days"])
    await person.checks_view("backtest")
    await person.follows("Inspect the recorded turn")
    await person.sees("support@1")

    gate = Gate()
    model.script = gate.then("Too late.")
    running = await backtests.start(client, "support@2")
    await person.opens("agents/support/backtests")
    await person.sees("2 to go", "1 diverged")
    await person.checks_view("backtests")
    await person.follows("support@2")
    await person.presses("Cancel the run")
    await confirms(person, "Stop it")
    gate.open()
    await person.sees("Cancelled")
    assert (await backtests.progress(client, running)).state == evaluations_pb2.EVALUATION_STATE_CANCELLED


async def test_two_runs_of_tests_are_read_side_by_side(client, model, person):
    model.script = answer_by_policy
    tests = [
        {"name": "mentions days", "messages": ["How long?"], "checks": [{"contains": "days"}]},
        {"name": "gives the period", "messages": ["How long?"], "checks": [{"contains": "30 days"}]},
    ]
    runs = []
    for days in (30, 60):
        await define(client, model, "support", instructions=f"Returns: {days} days.")
        request = evaluations_pb2.StartEvaluationRequest(agent="support", tests=tests)
        runs.append((await client.evaluations.StartEvaluation(request)).evaluation.id)
    for run in runs:
        await backtests.results(client, run)

    await person.opens("agents/support/tests")
    await person.follows("support@2")
    await person.page.get_by_label("Compare with").select_option(runs[0])
    cases = person.role("region", "List of cases").get_by_role("link")
    await expect(cases).to_have_text(["gives the periodPassed→Failedworse", "mentions daysPassed→Passed"])
    await person.follows("gives the period")
    await expect(person.page.locator("del, ins")).to_have_text(["30", "60"])
    await expect(person.role("img", "Failed")).to_have_count(1)
    await person.checks_view("test-runs")
