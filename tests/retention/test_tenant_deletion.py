"""Deleting a tenant leaves a tombstone and a revocation, whatever it had and whatever fails."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from retinue.api.contacts.v1.access_pb2 import CreateInviteRequest
from retinue.api.contacts.v1.contacts_pb2 import CHANNEL_POLICY_ESCALATE
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.core.errors import FailedPrecondition, Unauthenticated
from retinue.core.workflows import DATA_ROLES
from retinue.models.scripted import Call
from tests.retention.ageing import count, move_back, set_plan
from tests.support import schedules
from tests.support.channels import add, write
from tests.support.journals import define, journal, next_of, outcome, session_in_workspace
from tests.support.memories import distilled, item, remembered
from tests.support.models import said, shell
from tests.support.tenants import (
    begin_deletion,
    delete_tenant,
    listed_tenants,
    rows_holding,
    stored_paths,
    until_deleted,
)
from tests.support.waiting import until

SECRET = "Thaumaturge"
TOMBSTONE = {"sessions.tenant_tombstones": 1}


async def use_every_service(stack, client, model):
    model.distiller = distilled(item(f"Likes {SECRET} tea", "drink"))
    model.each_turn(Call("write_file", {"path": "tea", "content": SECRET}), "Done.")
    await remembered(stack, client, f"I always drink {SECRET} tea with Ana Lopez.", pre_approved=True)
    await client.content.put(SECRET.encode() * 10_000, "kept")
    await client.access.CreateInvite(CreateInviteRequest(note=SECRET))
    await add(client, "gail", role="guardian")
    await add(client, "sam", policy=CHANNEL_POLICY_ESCALATE)
    for user in ("sam", "stranger"):
        await write(client, user, SECRET)


async def running_workflows(stack, tenant):
    query = f"RetinueTenant = '{tenant}' AND ExecutionStatus = 'Running'"
    return [each.id async for each in (await stack.temporal()).list_workflows(query)]


def rows_without_a_tenant(stack):
    """A table with no such column could hold a tenant's data under any key, so it must not grow."""
    tables = stack.sql(
        "SELECT CAST(relid AS regclass) FROM pg_stat_user_tables "
        "WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relid AND attname = 'tenant')"
    )
    return Counter({table: stack.sql(f"SELECT count(*) FROM {table}")[0][0] for (table,) in tables})


@pytest.mark.parametrize(
    "sessions",
    [
        pytest.param(8, marks=[pytest.mark.slow, pytest.mark.long]),
        pytest.param(500, marks=[pytest.mark.long, pytest.mark.timeout(1200)]),
    ],
)
async def test_nothing_is_left_after_sessions_expire_and_their_tenant_is_deleted(
    stack, client, tenant, model, sessions
):
    paths, unowned, model.keeps_requests = stored_paths(stack), rows_without_a_tenant(stack), False
    await use_every_service(stack, client, model)
    _, shared = await session_in_workspace(client)
    # Every fourth session writes a file, and its message is long enough for the content store.
    writing = Call("write_file", {"path": "note", "content": SECRET})
    model.each_turn(lambda seen: writing if said(seen).startswith("Write") else "Done.", "Done.")
    slots = asyncio.Semaphore(4)

    async def converse(number):
        async with slots:
            choices = dict(private=number % 5 == 0, workspace=shared.id if number % 8 < 2 else "")
            session = (await client.session(**choices)).id
            text = f"Write {number} {SECRET}{' ' * 40_000}" if number % 4 == 0 else f"{SECRET} {number}?"
            assert (await outcome(client, text, session=session, pre_approved=True)).status == "completed"

    await asyncio.gather(*map(converse, range(sessions)))
    await set_plan(stack, tenant, "brief")
    # Only the session with a held message is not idle.
    while (left := count(stack, tenant, "sessions.roots")) > 1:
        await until(lambda left=left: count(stack, tenant, "sessions.roots") < left)
    await until(lambda: not count(stack, tenant, "sessions.tombstones", "NOT erased"))
    assert count(stack, tenant, "sessions.tombstones") == sessions + 2
    assert stored_paths(stack) <= paths
    assert {table.partition(".")[0] for table in rows_holding(stack, tenant)} == set(DATA_ROLES)
    assert not [table for table in rows_holding(stack, SECRET) if table.startswith(("sessions", "execution"))]

    planned = [
        await schedules.create(client, "", SECRET, **when)
        for when in ({"delay": "9d"}, {"cron": schedules.RARELY})
    ]
    await schedules.until_in_temporal(stack, *planned)
    await delete_tenant(stack, tenant)
    assert not any([await schedules.in_temporal(stack, each) for each in planned])
    assert rows_holding(stack, tenant, SECRET) == TOMBSTONE
    assert rows_without_a_tenant(stack) == unowned + Counter(["auth.revocations"])
    assert stored_paths(stack) <= paths
    assert tenant not in [each.name for each in await listed_tenants(stack)]
    move_back(stack, tenant, "sessions.tenant_tombstones", "create_time")
    await until(lambda: not count(stack, tenant, "sessions.tenant_tombstones"))


@pytest.mark.slow
@pytest.mark.long
async def test_a_deletion_stops_running_work_survives_failures_and_spares_other_tenants(stack, tenant, model):
    async with AsyncExitStack() as clients:
        client = await clients.enter_async_context(stack.client(tenant))
        other = await clients.enter_async_context(stack.client(f"other-{tenant[::-1]}"))
        for each in (client, other):
            await define(each, model)
        kept, other_workspace = await session_in_workspace(other)
        await remembered(stack, other, "Hello.", session=kept)
        await other.content.put(b"theirs", "kept")
        other_rows = rows_holding(stack, f"other-{tenant[::-1]}")
        paths = stored_paths(stack)

        first = await outcome(client, request_id="first")
        await use_every_service(stack, client, model)
        model.each_turn(shell("while true; do echo more >> log; sleep 0.1; done"), "Done.")
        session, workspace = await session_in_workspace(client)
        await client.ask("Go.", session=session, pre_approved=True)
        await until(Path(workspace.path, "log").exists)
        await next_of(await client.ask("Go.", interactive=True), "approval_asked")

        stack.kill("content")
        deletion = await begin_deletion(stack, tenant)
        stale, client = client, await clients.enter_async_context(stack.client(tenant))
        assert await begin_deletion(stack, tenant) == deletion
        with pytest.raises(FailedPrecondition, match="is being deleted"):
            await client.session()
        await until(lambda: count(stack, tenant, "memory.sealed_tenants"))
        with pytest.raises(FailedPrecondition, match="is being deleted"):
            await add(client, "late")
        await (await stack.temporal()).get_workflow_handle(f"delete-tenant/{deletion}").terminate()
        await asyncio.to_thread(stack.up)
        await until_deleted(stack, tenant, deletion)

        for call in (stale.session(), stale.content.put(b"late", "kept"), add(stale, "late")):
            with pytest.raises(Unauthenticated, match="deletion of its tenant"):
                await call
        assert rows_holding(stack, tenant, SECRET) == TOMBSTONE
        assert stored_paths(stack) <= paths
        assert set(await running_workflows(stack, tenant)) <= {f"delete-tenant/{deletion}"}
        assert rows_holding(stack, f"other-{tenant[::-1]}") == other_rows
        assert Path(other_workspace.path).is_dir()
        assert await journal(other, kept)

        assert not (await client.sessions.ListSessions(ListSessionsRequest())).sessions
        again = await outcome(client, request_id="first")
        assert (again.status, again.session == first.session) == ("completed", False)
