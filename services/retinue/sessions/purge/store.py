"""A purge has two phases: sealing replaces the root with a tombstone, and erasing deletes the rest."""

from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.sessions_pb2 import SESSION_TYPE_PRIVATE
from retinue.core.errors import Aborted
from retinue.runtime.auth.user_tokens import digest_of
from retinue.runtime.database.connections import Database
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.workspaces import claim_if_unused
from retinue.sessions.manifests.store import redact_quotes
from retinue.sessions.tables import agent_usage, metadata, roots, tombstones, usage


async def seal(journal: Journal, **tombstone: object) -> None:
    """Every write locks the root first, so nothing can be written after this."""
    root = journal.root
    owner = root.user and digest_of(journal.tenant, root.user)
    tombstone["parent"] = root.parent
    if root.HasField("scratch"):
        # Memory knows nothing of it, its workspace is its own, and its source's purge waits for this one.
        tombstone["keeps_memory"] = True
        if not root.parent:
            tombstone |= dict(parent=root.scratch.source, workspace=root.workspace, deletes_workspace=True)
    await journal.tx.execute(delete(roots).filter_by(tenant=journal.tenant, id=root.id))
    await journal.tx.execute(insert(tombstones), journal.key | tombstone | dict(user_digest=owner))


async def seal_expired(journal: Journal) -> None:
    await seal(
        journal,
        keeps_memory=journal.root.type != SESSION_TYPE_PRIVATE,
        workspace=journal.root.workspace,
        deletes_workspace=await claim_if_unused(journal.tx, journal.tenant, journal.root),
    )


async def find_tombstone(database: Database, tenant: str, session: str) -> AnyRow | None:
    async with database.connection() as connection:
        query = select(tombstones).filter_by(tenant=tenant, session=session)
        return (await connection.execute(query)).first()


async def include_memory(database: Database, tenant: str, session: str) -> None:
    """Make the purge of an expired session due again, this time with its memories."""
    row = insert(tombstones).values(tenant=tenant, session=session)
    row = row.on_conflict_do_update(
        tombstones.primary_key,
        set_=dict(keeps_memory=False, erased=False, check_time=func.now()),
        where=tombstones.c.keeps_memory,
    )
    async with database.connection() as connection:
        await connection.execute(row)


async def erase(database: Database, tenant: str, session: str, *, kept_memory: bool) -> None:
    key = dict(tenant=tenant, session=session)
    done = dict(erased=True, workspace="", deletes_workspace=False, check_time=func.now())
    async with database.transaction() as tx:
        for table in metadata.tables.values():
            if "session" in table.c and table not in (tombstones, agent_usage, usage):
                await tx.execute(delete(table).filter_by(**key))
        change = update(tombstones).filter_by(**key).values(done)
        if not await tx.scalar(change.returning(tombstones.c.keeps_memory)):
            if kept_memory:
                raise Aborted(f"the memories of {session} have to be erased too", "MEMORY_REMAINS")
            await redact_quotes(tx, tenant, session)


async def unsealed_children(connection: AsyncConnection, tenant: str, parent: str) -> list[str]:
    return list(await connection.scalars(select(roots.c.id).filter_by(tenant=tenant, parent=parent)))


async def others_are_erased(database: Database, tombstone: AnyRow, **equal: str) -> bool:
    """Whether the purges of the tenant's other sessions that match `equal` are over."""
    query = select(tombstones.c.session).filter_by(tenant=tombstone.tenant, **equal)
    query = query.where(~tombstones.c.erased, tombstones.c.session != tombstone.session)
    async with database.connection() as connection:
        return await connection.scalar(query.limit(1)) is None
