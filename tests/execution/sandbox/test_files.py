"""Which files a command, and the file tools, can reach."""

import os
import sys
from pathlib import Path

import pytest

from retinue.execution.sandbox import system_folders
from retinue.execution.sandbox.toolchains import toolchains
from retinue.execution.tools.catalog import built_in_tools
from retinue.runtime.settings import Execution
from tests.execution.sandbox.trials import assert_denied, output, put, python, run, with_profile
from tests.execution.tools.session import Session

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Landlock is part of Linux")


@pytest.mark.parametrize("abi", [None, 2])
@pytest.mark.parametrize(
    "command",
    [
        "cat ../other/file",
        "ls ../other",
        "echo x > ../other/new",
        "rm ../other/file",
        "mv ../other/file .",
        "ln ../other/file .",
        "ln -sf ../other/file link; cat link",
        pytest.param(python("os.truncate('../other/file', 0)"), id="truncate"),
        pytest.param(python("os.open('../other/file', os.O_TRUNC | os.O_ACCMODE)"), id="open to truncate"),
    ],
)
async def test_another_workspace_is_out_of_reach(workspace: Path, command: str, abi: int | None) -> None:
    put(workspace.parent / "other/file")

    await assert_denied(workspace, command, abi=abi)


async def test_workspace_and_private_folder_are_writable(workspace: Path) -> None:
    command = 'mkdir a; echo hi > "$TMPDIR/f"; mv "$TMPDIR/f" a; ln a/f g; chmod +x g; cat g > /dev/stderr'

    assert await output(workspace, command) == "hi\n"


async def test_profile_folders_are_readable_or_writable_as_it_says(workspace: Path) -> None:
    tools, cache = put(workspace.parent / "tools/file").parent, put(workspace.parent / "cache/file").parent
    settings = with_profile(readable=[tools], writable=[cache])

    assert await output(workspace, "cp ../tools/file ../cache/new; cat ../cache/new", **settings) == "made-up"
    await assert_denied(workspace, "echo x >> ../tools/file", **settings)


async def test_home_is_carved_out_of_a_readable_folder(workspace: Path, tmp_path: Path) -> None:
    put(tmp_path / "retinue/secrets/signing-key")
    put(tmp_path / "beside", "open")
    (tmp_path / "link").symlink_to("retinue")
    settings = with_profile(readable=[tmp_path, tmp_path / "retinue/secrets"])

    assert await output(workspace, "cat ../beside", **settings) == "open"
    for command in ("cat ../retinue/secrets/signing-key", "cat ../link/secrets/signing-key", "ls ../retinue"):
        await assert_denied(workspace, command, **settings)


async def test_workspace_in_the_home_folder_reaches_only_itself(workspace: Path, tmp_path: Path) -> None:
    own = put(tmp_path / "retinue/workspaces/own/file").parent
    put(tmp_path / "retinue/workspaces/other/file")
    history = put(tmp_path / "retinue/history/own/HEAD").parent

    assert await output(own, "cat file") == "made-up"
    assert "made-up" in await Session(own).output("read_file", path="file")
    await assert_denied(own, "cat ../other/file")
    assert (await run(history, "true")).reason == "protected_workspace"
    assert (await run(own.parent, "true")).reason == "protected_workspace"


async def test_no_tool_reaches_a_home_folder_inside_the_workspace(workspace: Path, tmp_path: Path) -> None:
    put(tmp_path / "retinue/config.toml")
    put(tmp_path / "notes")
    (tmp_path / "link").symlink_to("retinue")
    session = Session(tmp_path)

    refused = await session.run("shell", command="true")

    assert refused.reason == "protected_workspace"
    assert str(tmp_path / "retinue") in refused.output.value
    assert (await session.run("read_file", path="link/config.toml")).reason == "protected"
    assert (await session.run("write_file", path="retinue/new", content="")).reason == "protected"
    assert await session.output("list_files") == "notes\nworkspace/"
    assert await session.output("search_files", pattern="made") == "notes:1:made-up"


async def test_further_folders_and_secret_files_are_protected(workspace: Path) -> None:
    secret = put(workspace / "token")
    servers = {"web": {"command": ["true"], "environment": {"TOKEN": {"file": secret}}}}
    tools = built_in_tools(Execution(mcp_servers=servers), [put(workspace / "git/HEAD").parent])

    for path in ("token", "git/HEAD"):
        assert (await tools["read_file"].run(Session(workspace).call(path=path))).reason == "protected"
        assert not (await Session(workspace).run("read_file", path=path)).is_error


async def test_secrets_and_adoptable_folders_are_carved_out_of_system_folders(
    workspace: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    system, usual = workspace.parent / "system", system_folders.readable()
    for name in ("open", "private", "mounted/token", "projects/acme/file"):
        put(system / name).chmod(0o600 if name == "private" else 0o644)
    system.chmod(0o755)
    monkeypatch.setattr(system_folders, "readable", lambda: [*usual, system])
    mounts = f"tmpfs {system}/mounted tmpfs ro 0 0\ntmpfs /proc/acpi tmpfs ro 0 0\n"
    monkeypatch.setattr(system_folders, "_MOUNTS", put(workspace.parent / "mounts", mounts))
    monkeypatch.setattr(system_folders, "_CONFIGURATION_ELSEWHERE", [system])
    monkeypatch.setattr(system_folders, "private_files", system_folders.private_files.__wrapped__)
    roots = [Path("/"), system / "projects/{tenant}"]

    assert await output(workspace, "cat ../system/open", allowed_roots=roots) == "made-up"
    await output(workspace, "cat /proc/self/status", allowed_roots=roots)
    for name in ("private", "mounted/token", "projects/acme/file"):
        await assert_denied(workspace, f"cat ../system/{name}", allowed_roots=roots)


@pytest.mark.parametrize(
    "secret", ["/etc/shadow", "/etc/ssl/private/key", "/etc/secrets/key", "/root/.ssh", "/run/secrets/token"]
)
def test_nothing_readable_by_default_holds_the_usual_secrets(secret: str) -> None:
    readable = [*system_folders.readable(), *toolchains(f"{os.environ['PATH']}:/:/root:/etc")]

    assert [path for path in readable if Path(secret).is_relative_to(path)] == []


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", "sub/.git/config", "sub/.GIT", "link/x", "kept/x"])
async def test_file_tools_do_not_write_what_git_would_run(workspace: Path, path: str) -> None:
    (workspace / "link").symlink_to(".git")
    (workspace / ".git").symlink_to(put(workspace / "kept/config").parent)
    session = Session(workspace)
    await session.output("read_file", path=".git/config")

    assert (await session.run("write_file", path=path, content="x")).reason == "protected"
    assert (await session.run("edit_file", path=".git/config", old="made", new="x")).reason == "protected"
    assert not (workspace / path).exists()
    await session.output("write_file", path=".github/.gitignore", content="x")
