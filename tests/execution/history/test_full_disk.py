"""Turns in a workspace whose history has no room."""

from pathlib import Path

import pytest

from retinue.core.breaker import OPENS_AT
from retinue.execution.history.full_disk import helps_to_free_space
from retinue.models.scripted import Call
from tests.support.commits import commits, noted_commits
from tests.support.journals import outcome, session_in_workspace
from tests.support.models import shell


@pytest.mark.slow
async def test_each_turn_gets_its_own_commit_after_a_full_disk(client, model):
    session, workspace = await session_in_workspace(client)

    async def results_of(*calls):
        model.each_turn(*calls, "Done.")
        assert (await outcome(client, session=session, pre_approved=True)).status == "completed"
        return model.results[-len(calls) :]

    # A history that has no HEAD yet is set up by way of this file. Each write to the device gets ENOSPC.
    blocker = Path(workspace.git_dir, "config.lock")

    def fill_the_disk(_seen):
        Path(workspace.git_dir, "HEAD").unlink()
        blocker.symlink_to("/dev/full")
        return shell("touch junk")

    await results_of(shell("echo one > a"), fill_the_disk)
    writes = [shell(f"touch b{each}") for each in range(OPENS_AT + 1)]
    *refused, read, removed, again = await results_of(
        *writes, Call("read_file", {"path": "a"}), shell("rm junk"), shell("touch b")
    )
    assert all("the disk is full" in each for each in (*refused, again))
    assert ("one" in read, removed.startswith("[No output.]")) == (True, True)
    assert [each.name for each in Path(workspace.path).iterdir()] == ["a"]
    assert await commits(client, workspace.id) == []

    blocker.unlink()
    await results_of(shell("touch c"))
    made = await noted_commits(client, workspace.id, 2)
    assert [(each.turn, each.subject) for each in made] == [(1, "Add a"), (3, "Add c")]


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("rm -rf build 'a b' *.log\n", True),
        ("du -sh *", True),
        ("df", True),
        ("rm a; touch b", False),
        ("rm a\ntouch b", False),
        ("ls > list", False),
        ("ls $(touch b)", False),
        ("rmate a", False),
    ],
)
def test_only_a_plain_command_counts_as_freeing_space(command, runs):
    assert helps_to_free_space("shell", {"command": command}) == runs
    assert not helps_to_free_space("remote__run", {"command": command})
