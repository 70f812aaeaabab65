"""Choosing turns, what a rerun starts from, and stopping and erasing a backtest."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from retinue.api.execution.v1.execution_pb2 import CallKey, RunCallRequest
from retinue.api.sessions.v1 import evaluations_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import ForkSessionRequest, ListSessionsRequest, PurgeSessionRequest
from retinue.clients import Tool
from retinue.core import scopes, scratch
from retinue.core.errors import FailedPrecondition, NotFound, PermissionDenied
from retinue.core.ids import own_workspace
from retinue.models.scripted import Call, Say
from tests.support.backtests import backtest, progress, results, scratch_left, start, verdicts
from tests.support.commits import commits
from tests.support.journals import define, outcome, session_in_workspace
from tests.support.memories import block
from tests.support.models import Gate, said, shell
from tests.support.teams import delegate, session_of, team
from tests.support.tenants import delete_tenant, rows_holding
from tests.support.waiting import until


def scratch_session(stack, tenant):
    query = "SELECT id FROM sessions.roots WHERE tenant = %s AND id ~ %s AND parent = ''"
    return stack.sql(query, tenant, scratch.PREFIX)[0][0]


async def test_turns_are_chosen_by_time_label_user_and_feedback_but_never_private_or_copied(client, model):
    async def say(text, **choices):
        return await outcome(client, text, session=(await client.session(**choices)).id)

    async def chosen(**turns):
        return [each.recorded.message for each in await backtest(client, turns=turns)]

    await define(client, model, "other")
    first = await say("first", user="ann")
    middle = datetime.now(UTC)
    second = await say("second", labels={"team": "red"})
    await say("secret", private=True)
    await say("elsewhere", agent="other")
    await client.sessions.ForkSession(ForkSessionRequest(session=first.session))
    await outcome(client, "third", session=first.session)
    await client.feedback(second.session, second.turn, score=0.1)
    await client.feedback(first.session, first.turn, score=1)

    assert await chosen(last=2) == ["second", "third"]
    assert await chosen(until=middle) == await chosen(min_score=0.5) == ["first"]
    assert await chosen(since=middle, user="ann") == ["third"]
    assert await chosen(labels={"team": "red"}) == await chosen(max_score=0.5) == ["second"]


async def test_a_rerun_has_the_date_and_the_files_of_its_turn(stack, client, model):
    session, workspace = await session_in_workspace(client)
    model.each_turn(Call("read_file", {"path": "a"}), lambda seen: seen.messages[-1].text)
    Path(workspace.path, "a").write_text("uploaded")
    await outcome(client, session=session)
    reading, other = model.script, (await client.session(workspace=workspace.id, labels={"other": ""})).id
    model.each_turn(shell("echo written > a"), "Done.")
    await outcome(client, "Write.", session=other, pre_approved=True)
    writing, model.script = model.script, reading
    assert "written" in (await outcome(client, session=session)).text
    Path(workspace.path, "a").write_text("today")
    model.script = lambda seen: (writing if said(seen) == "Write." else reading)(seen)
    # Only the first turn can be moved back without changing the order of the turns.
    ((body,),) = stack.sql("SELECT body FROM sessions.records WHERE session = %s AND seq = 1", session)
    started = Record.FromString(body)
    started.time.FromDatetime(datetime(2020, 2, 3, 4, 5, tzinfo=UTC))
    stack.sql(
        "UPDATE sessions.records SET body = %s WHERE session = %s AND seq = 1",
        started.SerializeToString(),
        session,
    )
    before = [each.sha for each in await commits(client, workspace.id)]

    assert verdicts(await backtest(client, parallel=1)) == ["unchanged"] * 3
    assert "Monday 2020-02-03, 04:05" in block(model.seen[-1], "temporal_context")
    assert [each.sha for each in await commits(client, workspace.id)] == before
    assert Path(workspace.path, "a").read_text() == "today"


async def test_a_subagents_unrecorded_call_stops_the_whole_turn(client, models):
    own = await team(client, models, "name: lead\nsubagents: [{agent: clerk}]\n---\nname: clerk\ntools: []")
    own["lead"].each_turn(delegate("clerk"), "Done.")
    own["clerk"].each_turn(Call("look_up", {"number": 1}), "Found.")
    tools = [Tool("look_up", "", lambda number: "here")]
    await outcome(client, session=await session_of(client, "lead"), tools=tools)
    own["clerk"].each_turn(Call("look_up", {"number": 2}), "Found.")

    (result,) = await backtest(client, "lead")

    call = result.diverged
    assert (result.verdict, call.subagent, call.tool, call.arguments) == (
        "diverged",
        "clerk",
        "look_up",
        '{"number": 2}',
    )
    assert (len(own["lead"].seen), len(own["clerk"].seen)) == (3, 3)


async def test_a_graphs_question_and_a_follow_up_to_an_earlier_turns_subagent_are_replayed(client, models):
    definitions = """
        {name: lead, subagents: [clerk, flow], tools: []}
        ---
        {name: clerk, tools: []}
        ---
        name: flow
        graph:
          nodes: [{name: confirm, question: "Go on?"}, {name: end, done: true}]
          edges: [{from: confirm, to: end}]
    """
    own, session = await team(client, models, definitions), await session_of(client, "lead")
    follow_up = Call("message_subagent", {"agent": "clerk", "message": "And then?"})
    calls = {"First.": delegate("clerk"), "Second.": follow_up, "Third.": delegate("flow")}
    own["lead"].each_turn(lambda seen: calls[said(seen)], lambda seen: seen.messages[-1].text)
    own["clerk"].script = lambda seen: Say(f"I have seen {len(seen.messages)} messages.")
    for text in calls:
        await outcome(client, text, session=session, on_question=lambda asked: "By all means.")

    found = await backtest(client, "lead")

    answers = ["I have seen 1 messages.", "I have seen 3 messages.", "By all means."]
    assert [(each.verdict, each.turns[0].answer) for each in found] == [
        ("unchanged", each) for each in answers
    ]


async def test_sessions_and_execution_refuse_by_themselves_and_a_cancel_cleans_up(
    stack, client, tenant, model
):
    real, workspace = await session_in_workspace(client)
    for text in ("One.", "Two."):
        await outcome(client, text, session=real)
    model.in_order("Done.", (gate := Gate()).then("Done."))
    name = await start(client, parallel=1)
    await until(gate.reached)
    session = scratch_session(stack, tenant)

    async with stack.client(tenant, [scopes.INTERNAL]) as worker:
        for position, (tool, arguments, place) in enumerate(
            [
                ("publish_branch", {"branch": "fix"}, own_workspace(session)),
                ("write_file", {"path": "a", "content": "b"}, workspace.id),
            ]
        ):
            key = CallKey(session=session, turn=1, step=1, position=position)
            request = RunCallRequest(key=key, tool=tool, arguments=json.dumps(arguments), workspace=place)
            assert (await worker.execution.RunCall(request)).result.reason == "diverged"
    with pytest.raises(FailedPrecondition, match="scratch session"):
        await client.ask("Hello.", session=session)
    assert [each.id for each in (await client.sessions.ListSessions(ListSessionsRequest())).sessions] == [
        real
    ]
    turn = await (await stack.temporal()).get_workflow_handle(f"turn/{session}/1").fetch_history()
    assert turn.events[0].workflow_execution_started_event_attributes.priority.priority_key == 5
    running = await progress(client, name)
    assert (running.cases, dict(running.verdicts)) == (2, {"unchanged": 1})

    cancelled = await client.evaluations.CancelEvaluation(pb.CancelEvaluationRequest(id=name))
    gate.open()

    assert cancelled.evaluation.state == pb.EVALUATION_STATE_CANCELLED
    assert verdicts(await results(client, name)) == ["unchanged"]
    await until(lambda: not scratch_left(stack, tenant))
    history = await (await stack.temporal()).get_workflow_handle(f"evaluation/{name}").fetch_history()
    assert not any(b"Two." in each.SerializeToString() for each in (*history.events, *turn.events))


async def test_a_purge_erases_results_and_a_running_rerun(stack, client, tenant, model):
    word = f"quince-{tenant}"
    await define(client, model, tools={"names": []})
    await outcome(client, "Kept.")
    purged = (await outcome(client, f"I grow {word}.")).session
    finished = await start(client)
    assert len(await results(client, finished)) == 2
    model.in_order((gate := Gate()).then("Done."), "Done.")
    running = await start(client, parallel=1)
    await until(gate.reached)

    async def is_erased():
        return (await client.sessions.PurgeSession(PurgeSessionRequest(session=purged))).erased

    await until(is_erased)

    assert rows_holding(stack, word) == {}
    gate.open()
    for name in (finished, running):
        assert [each.recorded.message for each in await results(client, name)] == ["Kept."]


async def test_deleting_a_tenant_erases_the_copy_of_a_running_rerun(stack, client, tenant, model):
    await define(client, model)
    model.each_turn(shell("echo kept > notes"), "Done.")
    await outcome(client, "Go.", pre_approved=True)
    model.in_order(Say(calls=[shell("echo kept > notes")]), (gate := Gate()).then("Done."))
    await start(client)
    await until(gate.reached)
    copy = stack.home.workspaces / own_workspace(scratch_session(stack, tenant))
    assert (copy / "notes").exists()

    await delete_tenant(stack, tenant)

    gate.open()
    assert not copy.exists()


async def test_a_backtest_needs_to_read_conversations_and_files_and_is_its_tenants_alone(
    stack, client, tenant
):
    async with stack.client(tenant, ["agents.write", "sessions.read"]) as limited:
        with pytest.raises(PermissionDenied):
            await start(limited)
    with pytest.raises(NotFound, match="no revision 9"):
        await start(client, "assistant@9")
    name = await start(client, request_id="once")
    assert await start(client, request_id="once") == name
    async with stack.client(f"other-{tenant}") as other:
        with pytest.raises(NotFound):
            await other.evaluations.CancelEvaluation(pb.CancelEvaluationRequest(id=name))


@pytest.mark.slow
async def test_the_command_reports_another_models_changes_with_a_judge_of_both_orders(
    stack, client, tenant, model, models
):
    new, judge = models.new(), models.new()
    model.script = lambda seen: Say("It takes thirty days in all.")
    new.script = lambda seen: Say(
        {"small": "It takes thirty days.", "large": "No \x1b[2J idea."}.get(
            said(seen), "It takes thirty days in all."
        )
    )
    # It prefers the answer that admits ignorance, and otherwise whichever comes first.
    judge.script = lambda seen: Say(
        json.dumps({"better": "second" if "idea" in block(seen, "second_answer") else "first"})
    )
    for text in ("large", "same", "small"):
        await outcome(client, text)

    done = stack.run(
        "backtest", "assistant", "--model", new.name, "--judge", judge.name, "--since", "1h", tenant=tenant
    )

    assert done.returncode == 0, done.stderr
    assert "assistant@1 on 3 recorded turns: 2 changed, 0 diverged, 1 unchanged, 0 skipped" in done.stdout
    assert "the rerun is better in 1, the recorded answer in 0, and neither in 1." in done.stdout
    assert done.stdout.index("message: large") < done.stdout.index("+ It takes thirty days.")
    assert ("\x1b" in done.stdout, len(judge.seen)) == (False, 4)
    (listed,) = json.loads(stack.run("evaluations", "list", "--json", tenant=tenant).stdout)
    report = json.loads(stack.run("evaluations", "show", listed["id"], "--json", tenant=tenant).stdout)
    assert [(row["message"], row["changed"]) for row in report["rows"]] == [
        ("large", True),
        ("small", True),
        ("same", False),
    ]
    refused = stack.run("backtest", "assistant", "--since", "yesterday", tenant=tenant)
    assert (refused.returncode != 0, "--since takes an age" in refused.stderr) == (True, True)
