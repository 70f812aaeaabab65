"""What a command sees, and what comes back from it."""

import asyncio
import tempfile
from pathlib import Path

import psutil
import pytest

from retinue.execution.tools.shell import MAX_COMMAND_BYTES
from tests.execution.tools.session import Session


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("echo 1; echo 2 >&2; echo 3", "1\n2\n3\n"),
        ("cat", "[No output.]"),
        ("yes | head -1", "y\n"),
        (r"printf 'caf\351 \303'; sleep 0.01; printf '\251 \303'", "caf\ufffd é \ufffd"),
        ("-x 2>/dev/null; echo é", "é\n"),
    ],
)
async def test_output_is_merged_text(tmp_path: Path, command: str, output: str) -> None:
    assert await Session(tmp_path).output("shell", command=command) == output


async def test_command_runs_in_the_workspace(tmp_path: Path) -> None:
    await Session(tmp_path).output("shell", command="echo made > file")

    assert (tmp_path / "file").read_text() == "made\n"


@pytest.mark.parametrize(
    ("command", "output"),
    [("echo no; exit 3", "no\n[Exit code 3.]"), ("kill 0", "[Killed by signal 15.]")],
)
async def test_failing_command_says_how_it_ended(tmp_path: Path, command: str, output: str) -> None:
    result = await Session(tmp_path).run("shell", command=command)

    assert (result.is_error, result.reason, result.output.value) == (True, "exit_code", output)


@pytest.mark.parametrize("characters", [1000, 8_000_000])
async def test_long_output_keeps_its_head_and_tail(tmp_path: Path, characters: int) -> None:
    session = Session(tmp_path, output_characters=characters)

    output = await session.output("shell", command="echo first; yes | head -c 30000000; echo last")

    assert (output[:8], output[-7:]) == ("first\ny\n", "y\nlast\n")
    assert "characters left out" in output
    assert characters - 300 < len(output) <= characters


async def test_only_allowed_variables_are_inherited(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PROVIDER_API_KEY", "made-up")
    monkeypatch.setenv("COLOUR", "blue")
    session = Session(tmp_path, shell_environment=["PATH", "COLOUR", "HOME", "NEVER_SET"])

    variables = dict(
        line.split("=", 1) for line in (await session.output("shell", command="env")).splitlines()
    )

    assert variables.keys() - {"PWD", "SHLVL", "_"} == {"PATH", "COLOUR", "HOME", "TMPDIR"}
    assert variables["COLOUR"] == "blue"
    assert variables["HOME"] != str(Path.home())


async def test_home_is_outside_the_workspace_and_removed(tmp_path: Path) -> None:
    session = Session(tmp_path)
    kept = session.put("kept")
    command = 'ln -s "$PWD" ~/link; mkdir ~/cache; touch ~/cache/file; chmod 500 ~/cache; printf %s "$TMPDIR"'

    home = Path(await session.output("shell", command=command))

    assert home.is_absolute()
    assert not home.is_relative_to(tmp_path)
    assert not home.exists()
    assert kept.exists()


async def test_home_avoids_a_workspace_that_holds_the_temporary_folder(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    assert await Session(tmp_path).output("shell", command="ls -A") == "[No output.]"


async def test_longest_command_runs_and_impossible_ones_are_results(tmp_path: Path) -> None:
    session = Session(tmp_path)
    longest = "echo ran #".ljust(MAX_COMMAND_BYTES, "x")

    assert await session.output("shell", command=longest) == "ran\n"
    assert (await session.run("shell", command=longest + "x")).reason == "invalid_command"
    assert (await session.run("shell", command="echo \0")).reason == "invalid_command"


async def test_missing_workspace_is_a_result(tmp_path: Path) -> None:
    assert (await Session(tmp_path / "gone").run("shell", command="true")).reason == "start_failed"


async def test_concurrent_commands_keep_their_own_output_and_leak_no_descriptor(tmp_path: Path) -> None:
    session = Session(tmp_path)
    before = psutil.Process().num_fds()

    outputs = await asyncio.gather(*(session.output("shell", command=f"echo {n}") for n in range(20)))

    assert outputs == [f"{n}\n" for n in range(20)]
    assert psutil.Process().num_fds() < before + 20
