"""A backup of the database alone, restored into an installation that has nothing else."""

import json
import re
import shutil
import subprocess

import pytest

from retinue.api.sessions.v1.sessions_pb2 import GetSessionRequest
from retinue.cli.stack import programs
from retinue.cli.stack.control import Stack
from retinue.models.scripted import Call
from tests.support import journals, schedules
from tests.support.commits import commits
from tests.support.journals import all_of, define, journal, next_of, outcome
from tests.support.models import shell
from tests.support.stack import LocalStack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


def run(program, *arguments):
    subprocess.run([programs.install(programs.STACK, print) / program, *arguments], check=True)


@pytest.mark.timeout(300)
async def test_a_restore_opens_every_session_and_ends_what_was_open(tmp_path, models, model, tenant):
    dump, light = tmp_path / "retinue.dump", {"RETINUE_MEMORY__ENABLED": "false"}
    with LocalStack(tmp_path / "old", models.server.url, **light) as old:
        async with old.client(tenant) as client:
            await define(client, model)
            model.each_turn(Call("write_file", {"path": "a", "content": "a"}), "Long. " * 20_000)
            await outcome(client, session="idle", pre_approved=True)
            exported = b"".join([chunk async for chunk in client.export("idle")])
            model.each_turn(shell("true"), "Done.")
            await next_of(await client.ask("Go.", session="asking", interactive=True), "approval_asked")
            await client.ask("And then.", session="asking")
            later, due = [await schedules.create(client, "idle", cron=schedules.RARELY) for _ in range(2)]
            old.kill("temporal")
            schedules.make_due(old, due, overdue=True)
            await client.ask("Go.", session="unbegun")
        run("pg_dump", "--format=custom", "--file", dump, old.endpoints["postgres"])
    requests = len(model.seen)

    with LocalStack(tmp_path / "new", models.server.url, **light) as new:
        Stack(new.home, print).down(["retinue"])
        run("pg_restore", "--clean", "--if-exists", "--no-owner", "-1", "-d", new.endpoints["postgres"], dump)
        new.up()
        async with new.client(tenant) as client:

            async def is_idle(name):
                return not (
                    await client.sessions.GetSession(GetSessionRequest(session=name))
                ).session.active_turn

            for name, turns in {"asking": 2, "unbegun": 1}.items():
                await until(lambda name=name: is_idle(name))
                assert [each.reason for each in await all_of(client, name, "turn_ended")] == [
                    "restored"
                ] * turns
                journals.check(await journal(client, name))
            assert [each.reason for each in await all_of(client, "asking", "tool_result")] == [
                "outcome_unknown"
            ]
            await schedules.until_it_has(client, due, reason="restored", firings=0)
            await schedules.until_in_temporal(new, later, due)
            assert len(model.seen) == requests
            assert b"".join([chunk async for chunk in client.export("idle")]) == exported

            model.each_turn(Call("write_file", {"path": "b", "content": "b"}), "Done.")
            for name in ("idle", "asking", "unbegun"):
                assert (await outcome(client, session=name, pre_approved=True)).status == "completed"
                assert not (await all_of(client, name, "tool_result"))[-1].is_error
        log = json.loads(new.run("workspace", "log", "--session", "idle", "--json", tenant=tenant).stdout)
        assert len(log) == 1


async def test_after_a_restore_with_a_newer_volume_turns_have_their_own_commits(
    tmp_path, models, model, tenant
):
    """The volume keeps the commits of turns 2 to 4, which the database forgets."""
    dump = tmp_path / "retinue.dump"

    async def take_turn(command):
        model.each_turn(shell(command), "Done.")
        assert (await outcome(client, session="work", pre_approved=True)).status == "completed"

    def workspace(*arguments):
        return stack.run("workspace", *arguments, "--session", "work", tenant=tenant)

    with LocalStack(tmp_path / "home", models.server.url, RETINUE_MEMORY__ENABLED="false") as stack:
        async with stack.client(tenant) as client:
            await define(client, model)
            await take_turn("echo 1 > kept")
            run("pg_dump", "--format=custom", "--file", dump, stack.endpoints["postgres"])
            for number in (2, 3, 4):
                await take_turn(f"echo {number} > lost{number}")

            Stack(stack.home, print).down(["retinue", "temporal"])
            shutil.rmtree(stack.home.path / "temporal")
            run(
                "pg_restore",
                "--clean",
                "--if-exists",
                "--no-owner",
                "-1",
                "-d",
                stack.endpoints["postgres"],
                dump,
            )
            stack.up()
            await take_turn("echo 2 > new")
            await take_turn("true")

            session = await client.session("work")
            made = [
                await commits(client, session.workspace, session=session.id, turn=n) for n in (1, 2, 3, 4)
            ]
            assert [[each.subject for each in found] for found in made] == [["Add kept"], ["Add new"], [], []]
            named = [each.commit for each in await all_of(client, "work", "turn_ended")]
            assert named == [made[0][0].sha, made[1][0].sha, ""]
            assert re.findall(r"^\+\+\+ b/(.*)", workspace("diff", "--turn", "2").stdout, re.MULTILINE) == [
                "new"
            ]

            folder = stack.home.workspaces / session.workspace
            for turn, files in (("1", ["kept"]), ("3", ["kept", "lost2", "lost3", "lost4", "new"])):
                assert workspace("restore", "--turn", turn).returncode == 0
                assert sorted(each.name for each in folder.iterdir()) == files
