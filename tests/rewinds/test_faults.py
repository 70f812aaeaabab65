"""A rewind while roles die, and what needs a remote or a profile, on a stack of this file's own."""

import asyncio
from pathlib import Path

import pytest

from retinue.api.execution.v1 import workspaces_pb2 as workspaces
from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import EFFECT_KIND_COMMAND, EFFECT_KIND_PUSH
from retinue.core.errors import Aborted, FailedPrecondition
from retinue.models.scripted import Call
from tests.memory.client import MemoryClient
from tests.support.commits import commits, git
from tests.support.folders import texts_in
from tests.support.git_server import GitServer
from tests.support.histories import history_of
from tests.support.journals import all_of, journal, outcome, session_in_workspace
from tests.support.stack import LocalStack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    source, served = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("served")
    (source / "a").write_text("0")
    for command in (
        ["init"],
        ["add", "a"],
        ["commit", "-m", "First"],
        ["clone", "--bare", ".", served / "app.git"],
    ):
        git(source, *command)
    with GitServer(served, "bot", "password") as server:
        yield server


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, server):
    remote = {"URL": server.url, "USERNAME": "bot", "PASSWORD_ENV": "GIT_TOKEN", "BRANCH_PREFIX": "agent/"}
    settings = {f"RETINUE_GIT__REMOTES__OURS__{name}": value for name, value in remote.items()}
    settings["RETINUE_EXECUTION__PROFILES__OPEN__ALLOW_HOSTS"] = '["packages.test"]'
    home = tmp_path_factory.mktemp("home")
    with LocalStack(home, models.server.url, split=True, GIT_TOKEN="password", **settings) as stack:
        yield stack


async def begin_rewind(client, session, to_turn, **choices):
    rewinding = asyncio.create_task(client.rewind(session, to_turn, **choices))
    await until(lambda: all_of(client, session, "rewind_started"))
    return rewinding


async def test_a_rewind_outlives_its_roles_and_a_message_waits_for_it(stack, client, tenant, model, run):
    session, workspace = await session_in_workspace(client)
    for command in ("echo apples > a", "echo quinces > a"):
        await run(session, command)
    stack.kill("memory")
    rewinding = await begin_rewind(client, session, 1)
    await until(lambda: texts_in(workspace.path) == {"a": "apples"})

    model.each_turn("Afterwards.")
    answer = await client.ask("And now?", session=session, when_busy="interrupt")
    assert answer.turn == 0
    for refused in (
        client.rewind(session, 0),
        client.sessions.ForkSession(pb.ForkSessionRequest(session=session)),
    ):
        with pytest.raises(FailedPrecondition, match="is being rewound"):
            await refused
    (seq,) = (each.seq for each in await journal(client, session) if each.HasField("rewind_started"))
    await (await stack.temporal()).get_workflow_handle(f"rewind/{session}/{seq}").terminate()
    for role in ("worker", "sessions", "execution"):
        stack.kill(role)
    await asyncio.to_thread(stack.up)

    assert (await answer.result()).text == "Afterwards."
    assert (b"apples" in model.seen[-1].raw, b"quinces" in model.seen[-1].raw) == (True, False)
    (restored,) = (each for each in await commits(client, workspace.id) if each.trigger == "restore")
    assert (await rewinding).commit == restored.sha
    async with MemoryClient(stack, tenant) as memory:
        assert [each for each in await memory.found("echo quinces") if "echo" in each] == ["echo apples > a"]
    history = await history_of(stack, f"rewind/{session}/{seq}")
    assert not any(b"quinces" in event.SerializeToString() for event in history.events)


async def test_an_edit_after_the_confirmation_stops_the_rewind(stack, client, run, context):
    session, workspace = await session_in_workspace(client)
    await run(session, "echo quinces > a")
    confirmation = (await client.preview_rewind(session)).confirmation
    stack.kill("worker")
    rewinding = await begin_rewind(client, session, 0, confirmation=confirmation)
    Path(workspace.path, "late").write_text("mine")
    await asyncio.to_thread(stack.up)

    with pytest.raises(Aborted, match="was not rewound: someone changed the files"):
        await rewinding
    assert texts_in(workspace.path) == {"a": "quinces", "late": "mine"}
    assert "quinces" in await context(session)


async def test_a_push_is_listed_and_a_copy_of_a_clone_can_publish(client, model, server, run):
    request = workspaces.CreateWorkspaceRequest(git_url=f"{server.url}/app.git")
    session = (
        await client.session(workspace=(await client.workspaces.CreateWorkspace(request)).workspace.id)
    ).id
    for command in ("echo 1 > a", "echo 2 > a"):
        await run(session, command)
    model.each_turn(Call("publish_branch", {"branch": "agent/first", "message": "Two"}), "Done.")
    await outcome(client, session=session, pre_approved=True)

    forking = pb.ForkSessionRequest(session=session, after_turn=1, copy_workspace=True)
    fork = (await client.sessions.ForkSession(forking)).session
    await run(fork.id, "git status --porcelain")
    assert "M a" in model.results[-1]
    await client.workspaces.PublishBranch(
        workspaces.PublishBranchRequest(workspace=fork.workspace, branch="agent/second", message="One")
    )

    served = server.root / "app.git"
    assert [git(served, "show", f"agent/{name}:a") for name in ("first", "second")] == ["2\n", "1\n"]
    for each in (
        session,
        (await client.sessions.ForkSession(pb.ForkSessionRequest(session=session))).session.id,
    ):
        (effect,) = (await client.preview_rewind(each, 2)).plan.effects
        assert (effect.kind, "agent/first" in effect.detail) == (EFFECT_KIND_PUSH, True)


async def test_a_command_that_could_reach_the_network_is_listed(client, run):
    made = await client.workspaces.CreateWorkspace(workspaces.CreateWorkspaceRequest(profile="open"))
    session = (await client.session(workspace=made.workspace.id)).id
    await run(session, "true")
    (effect,) = (await client.preview_rewind(session)).plan.effects
    assert (effect.kind, effect.detail) == (EFFECT_KIND_COMMAND, '{"command": "true"}')
