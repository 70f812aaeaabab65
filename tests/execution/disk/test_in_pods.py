"""An installation that began with a shared volume, and now has a pod for each workspace."""

import asyncio
import base64
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from retinue.api.execution.v1 import workspaces_pb2 as pb
from retinue.api.sessions.v1.sessions_pb2 import ForkSessionRequest, PurgeSessionRequest
from retinue.clients.files import Upload
from retinue.core import scopes
from retinue.core.errors import FailedPrecondition, PermissionDenied
from retinue.models.scripted import Call
from tests.support.commits import commits, git, noted_commits
from tests.support.folders import texts_in
from tests.support.git_server import GitServer
from tests.support.journals import define, outcome, session_in_workspace
from tests.support.models import shell
from tests.support.process_pods import PodsStack
from tests.support.tenants import delete_tenant
from tests.support.user_data import data_of, erase_user, exported
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
PASSWORD, OLD_TENANT = "the remote's password", "before-the-move"
SKILL = "---\nname: tea\ndescription: Brews tea.\n---\nBoil water."


def write(path, content):
    return Call("write_file", {"path": path, "content": content})


async def turn(client, model, session, *calls):
    model.each_turn(*calls, "Done.")
    await outcome(client, session=session, pre_approved=True)
    return model.results[-len(calls) :] if calls else []


async def volumes(stack, *arguments):
    token = stack.token("default", [*scopes.CLIENT, scopes.OPERATOR])
    return await asyncio.to_thread(stack.run, "volumes", *map(str, arguments), RETINUE_TOKEN=token)


def restart(stack, mode):
    stack.kill("retinue")
    stack.environment["RETINUE_WORKSPACES__MODE"] = mode
    stack.up()


def work(stack, workspace):
    return stack.pods.volume(workspace) / "work"


async def go_idle(stack, workspace):
    """Once the watcher has nothing left to do."""
    query = "select 1 from execution.watches where workspace = %s and check_time is null"
    await until(lambda: asyncio.to_thread(stack.sql, query, workspace))
    stack.pods.kill(workspace)


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    root = tmp_path_factory.mktemp("remote")
    git(root, "init", "source")
    (root / "source/README").write_text("Hello")
    git(root / "source", "add", ".")
    git(root / "source", "commit", "-m", "First")
    git(root, "clone", "--bare", "source", "app.git")
    with GitServer(root, "git", PASSWORD) as server:
        yield server


@pytest.fixture(scope="module")
async def installation(tmp_path_factory, models, remote):
    remotes = {"own": {"url": remote.url, "password_env": "OWN_PASSWORD", "branch_prefix": "agent/"}}
    settings = {
        "RETINUE_GIT__REMOTES": json.dumps(remotes),
        "OWN_PASSWORD": PASSWORD,
        "RETINUE_COMMITS__WATCH_SECONDS": "0.2",
        "RETINUE_WORKSPACES__MODE": "shared",
    }
    with PodsStack(tmp_path_factory.mktemp("home"), models.server.url, **settings) as stack:
        model = models.new()
        async with stack.client(OLD_TENANT) as client:
            await define(client, model)
            request = pb.CreateWorkspaceRequest(git_url=f"{remote.url}/app.git")
            clone = (await client.workspaces.CreateWorkspace(request)).workspace
            session = (await client.session(workspace=clone.id)).id
            await turn(
                client, model, session, shell("echo x > run; chmod 750 run; ln -s run link; echo k > .env")
            )
            log = await noted_commits(client, clone.id, 2)
            others = [await session_in_workspace(client) for _ in range(2)]
            for _, workspace in others:
                Path(workspace.path, "AGENTS.md").write_text("Be brief.")
            folder = tmp_path_factory.mktemp("adopted")
            (folder / "mine").write_text("1")
            async with stack.client(OLD_TENANT, [*scopes.CLIENT, scopes.OPERATOR]) as operator:
                adopting = pb.CreateWorkspaceRequest(path=str(folder))
                adopted = (await operator.workspaces.CreateWorkspace(adopting)).workspace
        restart(stack, "pods")
        yield SimpleNamespace(stack=stack, model=model, clone=clone, log=log, others=others, adopted=adopted)


@pytest.fixture(scope="module")
def stack(installation):
    return installation.stack


async def test_workspaces_move_whole_by_command_or_at_first_use(installation, stack, remote):
    clone, model = installation.clone, installation.model
    (used_session, used), (absent_session, absent) = installation.others
    aside = Path(absent.path).rename(f"{absent.path}-aside")
    async with stack.client(OLD_TENANT) as client:
        await turn(client, model, used_session)
        assert b"Be brief." in model.seen[-1].raw
        assert not stack.pods.is_running(used.id)
        # As a replica leaves it that died during a call that is safe to repeat.
        stack.sql(
            "insert into execution.calls (tenant, session, turn, step, position, tool, workspace,"
            " safe_to_repeat, state, owner, lease_time) values (%s, 'other', 1, 1, 0, 'write_file', %s,"
            " true, 'running', 'dead', now() - interval '1 minute')",
            OLD_TENANT,
            used.id,
        )
        (read,) = await turn(client, model, used_session, Call("read_file", {"path": "AGENTS.md"}))
        assert "Be brief." in read
        assert texts_in(work(stack, used.id)) == {"AGENTS.md": "Be brief."}
        (refusal,) = await turn(client, model, absent_session, write("a", "1"))
        assert "has not been moved" in refusal

        first = await volumes(stack, "move")
        assert (first.returncode, "Moved 1 of 3" in first.stderr) == (1, True), first.stderr
        assert "is an adopted folder" in first.stderr
        aside.rename(absent.path)
        second = await volumes(stack, "move", "--adopted")
        assert (second.returncode, "Moved 2 of 2" in second.stderr) == (0, True), second.stderr
        assert texts_in(work(stack, installation.adopted.id)) == {"mine": "1"}

        moved = work(stack, clone.id)
        shutil.rmtree(clone.git_dir)
        assert ((moved / "run").stat().st_mode & 0o777, (moved / "link").readlink()) == (0o750, Path("run"))
        assert (moved / ".env").read_text() == "k\n"
        assert await commits(client, clone.id) == installation.log
        await client.workspaces.PublishBranch(
            pb.PublishBranchRequest(
                workspace=clone.id, branch="agent/moved", message="Run", author="Ann <ann@example.org>"
            )
        )
        assert git(remote.root / "app.git", "show", "agent/moved:run") == "x\n"

        stack.sql("delete from execution.calls where owner = 'dead'")
        await client.workspaces.DeleteWorkspace(pb.DeleteWorkspaceRequest(workspace=used.id))
        assert not Path(used.path).exists()
        assert not stack.pods.volume(used.id).exists()


async def test_only_a_call_that_needs_files_starts_a_pod(stack, client, model):
    session, workspace = await session_in_workspace(client)
    await turn(client, model, session, Call("web_fetch", {"url": "not a URL"}))
    assert await commits(client, workspace.id) == []
    assert not stack.pods.volume(workspace.id).exists()

    await turn(
        client, model, session, write("AGENTS.md", "Be kind."), write(".agents/skills/t/SKILL.md", SKILL)
    )
    (commit,) = await noted_commits(client, workspace.id)
    assert (commit.turn, "AGENTS.md" in commit.subject) == (2, True)
    await go_idle(stack, workspace.id)

    await turn(client, model, session)
    assert b"Be kind." in model.seen[-1].raw
    assert b"Brews tea." in model.seen[-1].raw
    assert not stack.pods.is_running(workspace.id)

    loaded, listed = await turn(client, model, session, Call("skill", {"name": "tea"}), shell("ls"))
    assert ("Boil water." in loaded, "AGENTS.md" in listed) == (True, True)
    assert not Path(workspace.path).exists()
    assert not Path(workspace.git_dir).exists()
    with pytest.raises(FailedPrecondition, match="cannot be adopted"):
        await client.workspaces.CreateWorkspace(
            pb.CreateWorkspaceRequest(path=str(work(stack, workspace.id)))
        )


async def test_a_clone_is_rewound_forked_and_published_and_its_pod_keeps_no_password(
    stack, client, model, remote
):
    request = pb.CreateWorkspaceRequest(git_url=f"{remote.url}/app.git")
    workspace = (await client.workspaces.CreateWorkspace(request)).workspace.id
    session = (await client.session(workspace=workspace)).id
    await turn(client, model, session, write("a.py", "def first(): pass"))
    await turn(client, model, session, write("b", "2"))
    forking = ForkSessionRequest(session=session, after_turn=1, copy_workspace=True)
    fork = (await client.sessions.ForkSession(forking)).session
    assert sorted(each.name for each in work(stack, fork.workspace).iterdir()) == [".git", "README", "a.py"]

    await turn(client, model, session, Call("publish_branch", {"branch": "agent/both", "message": "Both"}))
    (merged,) = await turn(client, model, fork.id, Call("merge_branch", {"branch": "agent/both"}))
    assert json.loads(merged.splitlines()[0])["files"] == ["b"]
    await client.rewind(session, 1)
    preview = await client.workspaces.PreviewBranch(
        pb.PreviewBranchRequest(workspace=workspace, branch="agent/one")
    )
    assert [each.path for each in preview.changes.files] == ["a.py"]
    assert not (work(stack, workspace) / "b").exists()
    await go_idle(stack, fork.workspace)
    shutil.rmtree(stack.pods.volume(fork.workspace))
    (listed,) = await turn(client, model, fork.id, Call("list_files", {}))
    assert ("README" in listed, "a.py" in listed) == (True, False), "a lost volume is cloned again"
    stored = [each for each in stack.pods.folder.rglob("*") if each.is_file()]
    assert not [each for each in stored if PASSWORD.encode() in each.read_bytes()]
    assert not Path(stack.home.history / f"{workspace}.git").exists()


async def test_a_users_files_are_copied_indexed_exported_and_erased(stack, client, tenant, model):
    session = await client.session(user="ann")
    name, code = session.workspace, b"def brew_tea(): pass\n" + b"#" * 2**19 + b"\n"
    await client.workspaces.PutFile(Upload(name, "src/tea.py", code))
    listing = await client.workspaces.ListFiles(pb.ListFilesRequest(workspace=name, search="TEA"))
    assert listing.names == ["src/tea.py"]
    with pytest.raises(PermissionDenied):
        await client.workspaces.PutFile(Upload(name, "../history/HEAD", b"x"))
    pieces = client.workspaces.GetFile(pb.GetFileRequest(workspace=name, path="src/tea.py"))
    assert b"".join([each.chunk async for each in pieces]) == code

    (work(stack, name) / "pot.py").write_text("def warm_pot(): pass\n")
    await define(client, model, tools={"names": ["repo_explore"]})
    (found,) = await turn(
        client, model, session.id, Call("repo_explore", {"find": "definitions", "name": "warm_pot"})
    )
    assert found.startswith("pot.py:1-1:")
    files = data_of(await exported(client, "ann"), "file")
    assert (
        b"".join(base64.b64decode(each["base64"]) for each in files if each["path"] == "src/tea.py") == code
    )
    await erase_user(client, "ann")
    assert not stack.pods.volume(name).exists()


async def test_a_purge_erases_the_notes_of_an_idle_workspace_and_a_tenant_takes_its_volumes(
    stack, client, tenant, model
):
    session, workspace = await session_in_workspace(client)
    await turn(client, model, session, write("a", "1"))
    await noted_commits(client, workspace.id)
    await go_idle(stack, workspace.id)

    async def is_purged():
        return (await client.sessions.PurgeSession(PurgeSessionRequest(session=session))).erased

    await until(is_purged)
    assert [json.loads(each.note)["purged"] for each in await commits(client, workspace.id)] == [True]
    await delete_tenant(stack, tenant)
    assert not stack.pods.volume(workspace.id).exists()


async def test_a_backup_wakes_no_unchanged_pod_and_is_restored_in_either_mode(stack, client, model, tmp_path):
    """It comes last, as it leaves the stack in the shared mode."""
    session, workspace = await session_in_workspace(client)
    await turn(client, model, session, write("a", "saved"), write(".env", "secret"))
    log = await noted_commits(client, workspace.id)
    await go_idle(stack, workspace.id)
    first = await volumes(stack, "backup", tmp_path / "first")
    assert first.returncode == 0, first.stderr
    stack.pods.kill(workspace.id)
    second = await volumes(stack, "backup", tmp_path / "second", "--previous", tmp_path / "first")
    assert second.returncode == 0, second.stderr
    assert not stack.pods.is_running(workspace.id)

    shutil.rmtree(tmp_path / "first")
    shutil.rmtree(stack.pods.volume(workspace.id))
    restored = await volumes(stack, "restore", tmp_path / "second", "--workspace", workspace.id)
    assert restored.returncode == 0, restored.stderr
    assert texts_in(work(stack, workspace.id)) == {"a": "saved", ".env": "secret"}
    assert await commits(client, workspace.id) == log

    await asyncio.to_thread(restart, stack, "shared")
    (refusal,) = await turn(client, model, session, write("b", "1"))
    assert "on a pod's volume" in refusal
    restored = await volumes(stack, "restore", tmp_path / "second", "--workspace", workspace.id)
    assert restored.returncode == 0, restored.stderr
    await turn(client, model, session, write("b", "1"))
    assert texts_in(workspace.path) == {"a": "saved", ".env": "secret", "b": "1"}
    assert (await commits(client, workspace.id))[:-1] == log
