"""A turn has one commit, with its note, whichever process dies around it."""

import asyncio
import fcntl
from pathlib import Path

import pytest

from retinue.clients.files import Upload
from tests.chaos.restarts import restart
from tests.support.commits import commits, note, noted_commits
from tests.support.journals import outcome, session_in_workspace
from tests.support.models import Gate, shell
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


CLOSED = "SELECT 1 FROM execution.owed_commits WHERE session = %s AND close_time IS NOT NULL"
BLOCKED = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'DELETE%%owed%%'"


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("victim", ["worker", "execution"])
async def test_a_death_around_the_commit_leaves_exactly_one(stack, client, model, victim, moment):
    session, workspace = await session_in_workspace(client)
    gate = Gate()
    model.each_turn(shell("echo once >> a"), gate.then("Done."))
    answer = await client.ask("Go.", session=session, pre_approved=True)
    await until(gate.reached)
    with Path(workspace.git_dir, "retinue", "lock").open() as lock, stack.database() as database:
        fcntl.flock(lock, fcntl.LOCK_EX)
        gate.open()
        await until(lambda: stack.sql(CLOSED, session))
        with database.transaction():
            if moment == "after":
                # Git has the commit, and the database is kept from hearing of it.
                database.execute(f"{CLOSED} FOR UPDATE", [session])
                fcntl.flock(lock, fcntl.LOCK_UN)
                ((blocked,),) = await until(lambda: stack.sql(BLOCKED))
                assert len(await commits(client, workspace.id)) == 1
            stack.kill(victim)
            if moment == "after":
                stack.sql("SELECT pg_terminate_backend(%s, 10000)", blocked)
                Path(workspace.path, "later").touch()
    await restart(stack)

    assert (await answer.result()).status == "completed"
    await until(lambda: not stack.sql(CLOSED, session))
    (commit,) = await noted_commits(client, workspace.id)
    assert (commit.subject, note(commit)["turnNumber"]) == ("Add a", 1)


async def test_a_note_survives_the_worker_that_was_writing_it(stack, client, model):
    session, workspace = await session_in_workspace(client)
    gate = Gate()
    model.annotator = gate.then("Written at the second try.")
    model.each_turn(shell("touch a"), "Done.")
    await outcome(client, session=session, pre_approved=True)
    await until(gate.reached)
    await restart(stack, "worker")
    gate.open()
    (commit,) = await noted_commits(client, workspace.id)
    assert note(commit)["summary"] == "Written at the second try."


async def test_a_shutdown_commits_what_has_changed_and_its_note_follows(stack, client):
    _, workspace = await session_in_workspace(client)
    await client.workspaces.PutFile(Upload(workspace.id, "a", b""))
    await asyncio.to_thread(stack.run, "down")
    await restart(stack)
    assert [note(each)["trigger"] for each in await noted_commits(client, workspace.id)] == ["shutdown"]
