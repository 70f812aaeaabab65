"""The circuit breaker that pauses git in a workspace where it keeps failing."""

from pathlib import Path

import pytest

from retinue.api.execution.v1.workspaces_pb2 import RestoreWorkspaceRequest
from retinue.core.breaker import OPENS_AT
from retinue.core.errors import FailedPrecondition
from tests.support.commits import commits, noted_commits
from tests.support.journals import outcome, session_in_workspace
from tests.support.models import said, shell
from tests.support.waiting import until


@pytest.mark.slow
async def test_failures_open_the_breaker_of_one_workspace_and_its_commits_follow_a_repair(client, model):
    model.each_turn(lambda seen: shell(said(seen)), "Done.")
    (session, workspace), (other_session, other) = [await session_in_workspace(client) for _ in range(2)]
    await outcome(client, "touch a", session=session, pre_approved=True)
    (first,) = await noted_commits(client, workspace.id)
    reasons = []

    async def restore_ends_with(reason):
        try:
            await client.workspaces.RestoreWorkspace(
                RestoreWorkspaceRequest(workspace=workspace.id, sha=first.sha)
            )
        except FailedPrecondition as error:
            reasons.append(error.reason)
        else:
            reasons.append("success")
        return reasons[-1] == reason

    # With a folder in the place of the lock file, every write to the history fails.
    lock, link = (Path(workspace.git_dir, "retinue", name) for name in ("lock", "link"))
    link.symlink_to(".")
    link.replace(lock)
    await until(lambda: restore_ends_with("BREAKER_OPEN"))
    assert reasons[:OPENS_AT] == ["GIT_FAILED"] * OPENS_AT

    for each in (other_session, session):
        assert (await outcome(client, "touch b", session=each, pre_approved=True)).status == "completed"
    assert [each.subject for each in await noted_commits(client, other.id)] == ["Add b"]
    assert await commits(client, workspace.id) == [first]

    lock.unlink()
    made = await noted_commits(client, workspace.id, 2)
    assert [(each.turn, each.subject) for each in made] == [(1, "Add a"), (2, "Add b")]
    await until(lambda: restore_ends_with("success"))
    assert not Path(workspace.path, "b").exists()
