"""Commands in pods while execution is killed, stopped or paused, and while their pods die."""

import asyncio
import json
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from retinue.api.execution.v1 import execution_pb2 as pb
from retinue.api.execution.v1.workspaces_pb2 import CreateWorkspaceRequest
from retinue.api.sessions.v1.sessions_pb2 import CancelTurnRequest
from retinue.cli.stack.state import State
from retinue.clients import AsyncClient
from retinue.core import scopes
from retinue.core.errors import Unavailable
from retinue.core.ids import own_workspace
from retinue.execution.pods.interface import Loss
from retinue.models.scripted import Call
from tests.support.journals import all_of, define, outcome
from tests.support.models import shell
from tests.support.process_pods import PodsStack
from tests.support.servers import free_ports, running
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
HELD = "echo ran >> count; echo before; echo $$ > pid; until [ -e go ]; do sleep 0.05; done; echo after"
SERVER = [sys.executable, str(Path(__file__).parents[1] / "extensions" / "server.py")]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    profiles = {"held": {"setup": HELD}, "flaky": {"setup": "echo ran >> count; test -e fixed"}}
    settings = {
        "RETINUE_EXECUTION__PROFILES": json.dumps(profiles),
        "RETINUE_EXECUTION__MCP_SERVERS": json.dumps({"trial": {"command": SERVER, "agents": ["user"]}}),
        "RETINUE_EXECUTION__MCP_LISTING_SECONDS": "40",
        "RETINUE_EXECUTION__LEASE_SECONDS": "2",
        # Longer than a test may take, so a replica that waited for its commands would fail it.
        "RETINUE_SERVER__DRAIN_SECONDS": "100",
    }
    with PodsStack(tmp_path_factory.mktemp("home"), models.server.url, split=True, **settings) as stack:
        yield stack


class Turn:
    """One turn, with a workspace and a model of its own."""

    @classmethod
    async def start(cls, stack, client, models, *replies, profile=""):
        self, request = cls(), CreateWorkspaceRequest(profile=profile)
        self.client, self.model = client, models.new()
        self.model.each_turn(*replies, "Done.")
        agent = (await define(client, self.model, self.model.wire_name)).name
        self.workspace = (await client.workspaces.CreateWorkspace(request)).workspace.id
        self.folder = stack.pods.volume(self.workspace) / "work"
        self.session = (await client.session(workspace=self.workspace, agent=agent)).id
        self.task = asyncio.create_task(outcome(client, session=self.session, pre_approved=True))
        return self

    async def held(self):
        await until(lambda: (self.folder / "pid").exists() and (self.folder / "pid").read_text())
        return psutil.Process(int((self.folder / "pid").read_text()))

    def go(self):
        (self.folder / "go").touch()

    async def results(self):
        assert (await self.task).status == "completed"
        found = await all_of(self.client, self.session, "tool_result")
        return [(each.reason, each.output.value) for each in found]

    def runs(self):
        return (self.folder / "count").read_text().count("ran")


def wait_for_it(seen):
    handle = re.search(r"cmd-[\d-]+", seen.messages[-1].text)[0]
    return Call("shell_wait", {"handle": handle})


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "terminated"])
async def test_commands_run_once_and_are_collected_by_the_next_replica(stack, client, models, how):
    plain, finished, cancelled, background, dropped, setup = turns = await asyncio.gather(
        *(Turn.start(stack, client, models, shell(f"{HELD}; exit 3")) for _ in range(3)),
        *(Turn.start(stack, client, models, shell(HELD, background=True), wait_for_it) for _ in range(2)),
        Turn.start(stack, client, models, shell("cat count"), profile="held"),
    )
    commands = dict(zip(turns, await asyncio.gather(*(each.held() for each in turns)), strict=True))
    await until(lambda: len(background.model.seen) == len(dropped.model.seen) == 2)

    execution = State.load(stack.home).processes["execution"]
    stack.kill("execution", how)
    await until(lambda: not execution.is_alive())
    finished.go()
    await until(lambda: is_gone(commands[finished]))
    for each in (cancelled, dropped):
        await client.sessions.CancelTurn(CancelTurnRequest(session=each.session))
    assert not any(is_gone(commands[each]) for each in turns if each is not finished)
    await asyncio.to_thread(stack.up)
    await finished.task
    for each in (plain, background, setup):
        each.go()

    for each in (plain, finished):
        assert await each.results() == [("exit_code", "before\nafter\n[Exit code 3.]")]
    assert (await background.results())[1] == ("", "before\nafter\n[Exit code 0.]")
    assert await setup.results() == [("", "ran\n")]
    for each in (cancelled, dropped):
        assert (await each.task).status == "cancelled"
        await until(lambda each=each: is_gone(commands[each]))
    assert [each.runs() for each in turns] == [1] * 6
    states = "SELECT DISTINCT state FROM execution.calls WHERE workspace = ANY(%s)"
    await until(lambda: stack.sql(states, [each.workspace for each in turns]) == [("finished",)])


async def test_a_pod_that_dies_leaves_an_unknown_outcome_or_the_reason(stack, client, models):
    deleted, too_large, background = turns = await asyncio.gather(
        *(Turn.start(stack, client, models, shell(HELD), shell("cat count")) for _ in range(2)),
        Turn.start(stack, client, models, shell(HELD, background=True), wait_for_it),
    )
    await asyncio.gather(*(each.held() for each in turns))
    await until(lambda: len(background.model.seen) == 2)

    stack.pods.kill(deleted.workspace)
    stack.pods.kill(too_large.workspace, Loss("out_of_memory", "The pod ran out of its 64Mi."))
    stack.pods.kill(background.workspace, Loss("evicted", "The pod was evicted."))

    (reason, text), after = await deleted.results()
    assert (reason, after) == ("outcome_unknown", ("", "ran\n"))
    assert text.startswith("outcome unknown: the workspace's pod stopped.")
    assert await too_large.results() == [("out_of_memory", "[The pod ran out of its 64Mi.]"), ("", "ran\n")]
    reason, text = (await background.results())[1]
    assert (reason, "The pod was evicted. The command was lost." in text) == ("process_lost", True)


async def test_a_replica_that_stood_still_leaves_the_command_to_its_new_owner(
    stack, client, tenant, tmp_path
):
    """And a command whose pod went while nobody watched is not run again in the next one."""
    first = psutil.Process(State.load(stack.home).processes["execution"].pid)
    address, token = f"127.0.0.1:{free_ports(1)[0]}", stack.token(tenant, [scopes.INTERNAL])
    variables = first.environ() | {"RETINUE_SERVER__LISTEN": address}
    requests, folders = [], []
    for _ in range(2):
        workspace = (await client.workspaces.CreateWorkspace(CreateWorkspaceRequest())).workspace.id
        key = pb.CallKey(session=(await client.session(workspace=workspace)).id, turn=1, step=1)
        arguments = json.dumps({"command": HELD})
        requests.append(pb.RunCallRequest(key=key, tool="shell", arguments=arguments, workspace=workspace))
        folders.append(stack.pods.volume(workspace) / "work")
    owners = "SELECT owner FROM execution.calls WHERE tenant = %s ORDER BY session"

    with running(stack.command("serve", "execution")[0], tmp_path / "log", env=variables) as other:
        await until(lambda: "serving" in (tmp_path / "log").read_text())
        async with (
            AsyncClient(stack.endpoints["grpc"], token, execution_address=address) as paused,
            stack.client_with(token) as steady,
        ):
            given_up = [asyncio.create_task(paused.execution.RunCall(each)) for each in requests]
            await until(lambda: all((each / "pid").exists() for each in folders))
            before = stack.sql(owners, tenant)
            other.send_signal(signal.SIGSTOP)
            stack.pods.kill(requests[1].workspace)
            taken = [asyncio.create_task(steady.execution.RunCall(each)) for each in requests]
            await until(lambda: not set(stack.sql(owners, tenant)) & set(before))
            other.send_signal(signal.SIGCONT)
            await until(lambda: "taken over" in (tmp_path / "log").read_text())
            (folders[0] / "go").touch()
            kept, lost = [(await each).result for each in taken]
            for answer, stored in zip(
                await asyncio.gather(*given_up, return_exceptions=True), (kept, lost), strict=True
            ):
                assert isinstance(answer, Unavailable) or answer.result == stored

    assert (kept.output.value, lost.reason) == ("before\nafter\n", "outcome_unknown")
    assert [(each / "count").read_text() for each in folders] == ["ran\n"] * 2


async def test_a_failed_setup_is_run_again_by_the_next_call(stack, client, models):
    def fix(_seen):
        (turn.folder / "fixed").touch()
        return shell("cat count")

    turn = await Turn.start(stack, client, models, shell("true"), fix, shell("cat count"), profile="flaky")
    failed, *later = await turn.results()
    assert (failed[0], later) == ("setup_failed", [("", "ran\nran\n")] * 2)


async def test_a_stdio_server_runs_in_the_pod_and_again_in_the_next(stack, client, model):
    """In a session's own workspace, which does not exist when its first turn lists the tools."""

    def after_the_pod_went(_seen):
        stack.pods.kill(own_workspace(session))
        return shell("wc -l < calls")

    count = Call("trial__count", {})
    model.each_turn(count, count, after_the_pod_went, count, "Done.")
    session = (await client.session(agent=(await define(client, model, "user")).name)).id
    await outcome(client, session=session, pre_approved=True)
    results = await all_of(client, session, "tool_result")
    assert [each.output.value.strip() for each in results] == ["1", "2", "2", "1"]
