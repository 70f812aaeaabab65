"""Files in and out of a workspace, by the API and by `retinue workspace`."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from retinue.api.execution.v1 import workspaces_pb2 as pb
from retinue.clients.files import Upload
from retinue.core import errors
from retinue.models.scripted import Call
from tests.support.commits import noted_commits
from tests.support.journals import outcome, session_in_workspace
from tests.support.models import shell


async def read(client, workspace, path):
    pieces = client.workspaces.GetFile(pb.GetFileRequest(workspace=workspace, path=path))
    return b"".join([piece.chunk async for piece in pieces])


async def test_a_file_goes_into_a_sessions_own_workspace_before_its_first_turn(client, model):
    session, data = await client.session(), random.Random(0).randbytes(5_000_000)
    await client.workspaces.PutFile(Upload(session.workspace, "in/large.bin", data))
    await client.workspaces.PutFile(Upload(session.workspace, "in/é.txt", b"Hello"))
    model.each_turn(Call("read_file", {"path": "in/é.txt"}), "Done.")
    await outcome(client, session=session.id)

    assert "Hello" in model.results[0]
    assert await read(client, session.workspace, "in/large.bin") == data
    request = pb.ListFilesRequest(workspace=session.workspace, path="in", page_size=1)
    first = await client.workspaces.ListFiles(request)
    request.page_token = first.next_page_token
    second = await client.workspaces.ListFiles(request)
    assert ([*first.names, *second.names], second.next_page_token) == (["large.bin", "é.txt"], "")


@pytest.mark.parametrize(
    ("path", "error"),
    [
        ("../escaped", errors.PermissionDenied),
        ("out/escaped", errors.PermissionDenied),
        (".git/hooks/pre-commit", errors.PermissionDenied),
        ("folder", errors.InvalidArgument),
        (".", errors.InvalidArgument),
        ("a\0b", errors.InvalidArgument),
        ("x" * 300, errors.InvalidArgument),
    ],
)
async def test_a_bad_path_is_refused_and_nothing_is_written(client, tmp_path, path, error):
    _, workspace = await session_in_workspace(client)
    Path(workspace.path, "out").symlink_to(tmp_path)
    Path(workspace.path, "folder").mkdir()
    with pytest.raises(error):
        await client.workspaces.PutFile(Upload(workspace.id, path, b"x"))
    with pytest.raises((error, errors.NotFound)):
        await read(client, workspace.id, path)
    assert sorted(each.name for each in Path(workspace.path).iterdir()) == ["folder", "out"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "error"), [(9, errors.InvalidArgument), (2**30, errors.ResourceExhausted)])
async def test_a_short_or_oversized_upload_leaves_the_old_file(client, size, error):
    _, workspace = await session_in_workspace(client)
    await client.workspaces.PutFile(Upload(workspace.id, "a", b"old"))
    with pytest.raises(error, match="nothing was written"):
        await client.workspaces.PutFile(
            [pb.PutFileRequest(workspace=workspace.id, path="a", size=size, chunk=b"x")]
        )
    assert await read(client, workspace.id, "a") == b"old"


async def test_deleting_a_workspace_takes_its_history(client, model):
    session, workspace = await session_in_workspace(client)
    model.each_turn(shell("mkdir d; touch d/a; chmod 500 d"), "Done.")
    await outcome(client, session=session, pre_approved=True)
    await noted_commits(client, workspace.id)
    await client.workspaces.DeleteWorkspace(pb.DeleteWorkspaceRequest(workspace=workspace.id))
    assert [Path(each).exists() for each in (workspace.path, workspace.git_dir)] == [False, False]


async def test_the_commands_put_get_log_diff_and_restore(stack, client, tenant, model, tmp_path):
    def retinue(*arguments, stdin=b""):
        done = stack.run("workspace", *arguments, "--session", "work", tenant=tenant, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    workspace = retinue("create").strip()
    assert json.loads(retinue("log", "--json")) == []
    (tmp_path / "a.txt").write_text("one\n")
    retinue("put", str(tmp_path / "a.txt"))
    retinue("put", "-", "notes/b.txt", stdin=b"piped\n")
    model.each_turn(shell("echo two >> a.txt"), "Done.")
    await outcome(client, session="work", pre_approved=True)
    first, second = await noted_commits(client, workspace, 2)

    assert json.loads(retinue("log", "--json")) == [
        {"sha": each.sha, "subject": each.subject, "note": json.loads(each.note)} for each in (second, first)
    ]
    subprocess.run(["git", "apply"], cwd=tmp_path, input=retinue("diff", "--turn", "1").encode(), check=True)
    assert (tmp_path / "a.txt").read_text() == retinue("get", "a.txt") == "one\ntwo\n"
    assert "Restore the files of" in retinue("restore", first.sha[:8])
    retinue("get", "a.txt", str(tmp_path))
    assert (tmp_path / "a.txt").read_text() == "one\n"
    missing = stack.run("workspace", "get", "none", str(tmp_path / "a.txt"), "--id", workspace, tenant=tenant)
    assert (missing.returncode, missing.stderr) == (1, "retinue: none: it does not exist\n")
    assert (tmp_path / "a.txt").read_text() == "one\n"
