"""SIGKILL of each process in the middle of a turn, on a stack where every role has its own."""

import asyncio
import json
import time
from pathlib import Path

import psutil
import pytest

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.api.sessions.v1.approvals_pb2 import ResolveApprovalRequest
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import CloseSessionRequest
from retinue.models.scripted import Call, Say
from tests.chaos.restarts import restart
from tests.support.journals import all_of, check, define, journal, next_of, outcome, session_in_workspace
from tests.support.models import Gate, said, shell
from tests.support.processes import host_pid
from tests.support.samples import prose
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


HELD = "echo $$ >> started; until test -e go; do sleep 0.05; done; echo over"


async def watched(client, session):
    return [event async for event in client.watch(session) if isinstance(event, Record)]


@pytest.mark.parametrize("victim", ["worker", "sessions", "execution", "temporal", "postgres"])
async def test_every_message_is_answered_once_and_no_command_runs_twice(stack, client, model, victim):
    """Three sessions, each with a message queued: in a command, in a model call and at an approval."""
    gate = Gate()

    def script(seen):
        if seen.messages[-1].role == "tool":
            return Say("Ran it.")
        if said(seen) == "stream":
            return Say("A long and slow answer.", between=gate.hold)
        return (
            Say(calls=[shell(HELD, timeout_seconds=120)]) if said(seen) == "run" else Say(f"re: {said(seen)}")
        )

    model.script = script
    (running, first), (streaming, _), (asking, third) = [await session_in_workspace(client) for _ in range(3)]
    sessions = [running, streaming, asking]
    watchers = asyncio.gather(*(watched(client, session) for session in sessions))
    answers = [
        await client.ask("run", session=running, pre_approved=True),
        await client.ask("stream", session=streaming),
        await client.ask("run", session=asking, interactive=True),
        *[await client.ask("queued", session=session) for session in sessions],
    ]
    approval = await next_of(answers[2], "approval_asked")
    await until(lambda: gate.reached() and Path(first.path, "started").exists())

    stack.kill(victim)
    # These meet the outage, and are either accepted during it or retried until it is over.
    late = asyncio.gather(
        client.ask("late", session=running),
        client.ask("fresh"),
        client.approvals.ResolveApproval(ResolveApprovalRequest(id=approval.id, approved=True)),
    )
    await restart(stack)
    gate.open()
    for workspace in (first, third):
        Path(workspace.path, "go").touch()
    results = [await answer.result() for answer in [*answers, *(await late)[:2]]]

    assert [each.text for each in results] == [
        "Ran it.",
        "A long and slow answer.",
        "Ran it.",
        *["re: queued"] * 3,
        "re: late",
        "re: fresh",
    ]
    assert [len(Path(each.path, "started").read_text().split()) for each in (first, third)] == [1, 1]
    (result,) = await all_of(client, running, "tool_result")
    assert result.reason == ("outcome_unknown" if victim == "execution" else "")
    for session in sessions:
        await client.sessions.CloseSession(CloseSessionRequest(session=session))
    journals = [await journal(client, session) for session in sessions]
    assert await watchers == journals
    assert [sum(each.HasField("turn_ended") for each in records) for records in journals] == [3, 2, 2]
    for records in journals:
        check(records)


@pytest.mark.parametrize("held_in", ["model call", "command"])
async def test_the_turn_moves_again_within_ten_seconds_of_a_workers_death(stack, client, model, held_in):
    session, workspace = await session_in_workspace(client)
    gate = Gate()
    model.in_order(gate.then("Never sent.") if held_in == "model call" else shell(HELD), "Moved on.")
    answer = await client.ask("Go.", session=session, pre_approved=True)
    await until(lambda: gate.reached() or Path(workspace.path, "started").exists())
    # The successor is already there, as on a cluster, so that its start-up is not what is measured.
    doomed = json.loads(stack.run("status", "--json").stdout)["processes"]["worker"]["pid"]
    command, environment = psutil.Process(doomed).cmdline(), psutil.Process(doomed).environ()
    environment["RETINUE_SERVER__LISTEN"] = "127.0.0.1:0"
    successor = await asyncio.create_subprocess_exec(
        *command, env=environment, stderr=asyncio.subprocess.PIPE
    )
    try:
        assert b"serving worker" in await successor.stderr.readline()
        stack.kill("worker")
        killed = time.time()
        Path(workspace.path, "go").touch()
        assert (await answer.result()).text == "Moved on."
    finally:
        gate.open()
        successor.kill()
        await successor.wait()
        await restart(stack)

    moved = next(
        each.time.ToMilliseconds() / 1000
        for each in await journal(client, session)
        if each.time.ToMilliseconds() / 1000 > killed
    )
    print(f"moved again after {moved - killed:.1f} s")
    assert moved - killed < 10


async def test_commands_die_with_execution_and_repeat_only_with_a_fresh_approval(
    stack, tenant, client, model
):
    session, workspace = await session_in_workspace(client)
    started = Path(workspace.path, "started")
    model.each_turn(shell(HELD), shell(f" {HELD}", timeout_seconds=5), "Done.")
    answer = await client.ask("Go.", session=session, pre_approved=True, interactive=True)
    pid = host_pid(workspace.path, await until(lambda: started.exists() and started.read_text()))
    await restart(stack, "execution")

    asked = await next_of(answer, "approval_asked")
    assert (asked.cause, psutil.pid_exists(pid)) == ("repeats_unknown_call", False)
    assert model.results[0].startswith("outcome unknown")
    listed = json.loads(stack.run("calls", "--unknown", "--json").stdout)
    assert [(each["key"]["session"], each["tool"]) for each in listed if each["tenant"] == tenant] == [
        (session, "shell")
    ]
    Path(workspace.path, "go").touch()
    await client.approvals.ResolveApproval(ResolveApprovalRequest(id=asked.id, approved=True))
    assert ((await answer.result()).text, len(started.read_text().split())) == ("Done.", 2)


async def test_a_start_and_a_signal_that_temporal_never_heard_of_are_sent_later(stack, client, model):
    model.in_order(shell("true"), "Done.")
    waiting = await client.ask("Go.", interactive=True)
    await next_of(waiting, "approval_asked")
    stack.kill("temporal")
    await waiting.cancel()
    unstarted = await client.ask("Go.")
    await restart(stack, "sessions")
    assert [(await each.result()).status for each in (waiting, unstarted)] == ["cancelled", "completed"]


async def test_a_worker_killed_in_mid_recovery_leaves_one_summary(stack, client, model):
    await define(client, model, limits=Limits(input_tokens=8000))
    await outcome(client, prose(18_000), session="talk")
    gate = Gate()
    model.summariser = gate.then("The story so far.")
    answer = await client.ask(prose(18_000, 1), session="talk")
    await until(gate.reached)
    await restart(stack, "worker")
    gate.open()

    assert (await answer.result()).text == "Done."
    assert [each.text.value for each in await all_of(client, "talk", "summary")] == ["The story so far."]
    assert (len(await all_of(client, "talk", "context_reduced")), len(model.summarised)) == (1, 2)


async def test_a_new_worker_extends_the_request_that_the_dead_one_sent(stack, client, model):
    gate = Gate()
    model.each_turn(shell("touch a"), shell("touch b"), gate.then("Done."))
    answer = await client.ask("Go.", pre_approved=True)
    await until(gate.reached)
    await restart(stack, "worker")
    gate.open()
    await answer.result()
    assert (len(model.seen), model.seen[-1].raw) == (4, model.seen[-2].raw)


async def test_ask_rides_out_a_stop_of_the_whole_stack(stack, tenant, client, model):
    gate = Gate()
    model.in_order(Say("Before and after the stop.", between=gate.hold))
    command, environment = stack.command("ask", "Go.", tenant=tenant)
    asking = await asyncio.create_subprocess_exec(*command, env=environment, stdout=asyncio.subprocess.PIPE)
    await until(gate.reached)
    assert (await asyncio.to_thread(stack.run, "down")).returncode == 0
    gate.open()
    await restart(stack)
    assert (await asking.communicate())[0] == b"Before and after the stop.\n"
    assert asking.returncode == 0


async def test_a_commands_output_of_5_mb_finishes_and_is_kept_whole(client, model):
    model.each_turn(shell("yes 123456789 | head -c 5000000"), "Done.")
    result = await outcome(client, pre_approved=True)
    (stored,) = await all_of(client, result.session, "tool_result")
    assert result.text == "Done."
    assert (await client.content.text(stored.output)).split() == ["123456789"] * 500_000


async def test_a_background_command_is_reported_lost_when_execution_dies(stack, client, model):
    session, workspace = await session_in_workspace(client)
    gate, handle = Gate(), {"handle": "cmd-1-1-0"}
    model.each_turn(
        shell("echo once >> started; echo up; sleep 600", background=True),
        Call("shell_wait", handle | {"until": "up"}),
        gate.then(Call("shell_output", handle)),
        shell("cat started"),
        "Done.",
    )
    answer = await client.ask("Serve.", session=session, pre_approved=True)
    await until(gate.reached)

    await restart(stack, "execution")
    gate.open()

    assert (await answer.result()).text == "Done."
    assert [each.reason for each in await all_of(client, session, "tool_result")] == [
        "",
        "",
        "process_lost",
        "",
    ]
    assert model.results[-1] == "once\n"
    assert not [
        each
        for each in psutil.process_iter(["cwd"])
        if each.info["cwd"] == workspace.path and each.name() == "sleep"
    ]
