"""A session's rewinds: those that its journal records, and the outbox row of the one that is under way."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.turns_pb2 import DescribeRewindResponse
from retinue.core.errors import NotFound
from retinue.core.workflows import RewindRef
from retinue.runtime.database.connections import Database
from retinue.runtime.database.due_rows import Due
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.keys import REWIND_ENDED
from retinue.sessions.tables import records, rewinds, waits

RESTART_DELAY = timedelta(seconds=3)
BATCH_SIZE = 50
_DUE = Due(
    rewinds.c.check_time,
    rewinds.c.check_time <= func.now(),
    func.now() + RESTART_DELAY,
    (rewinds.c.tenant, rewinds.c.session, rewinds.c.seq),
)


async def ends(connection: AsyncConnection, tenant: str, session: str, after: int = 0) -> list[Record]:
    """The records that ended the session's rewinds, oldest first."""
    query = select(records.c.body).filter_by(tenant=tenant, session=session).order_by(records.c.seq)
    query = query.where(records.c.seq > after, records.c.key.startswith(REWIND_ENDED, autoescape=True))
    return list(map(Record.FromString, await connection.scalars(query)))


async def rewound_turns(database: Database, tenant: str, session: str) -> set[int]:
    async with database.connection() as connection:
        return {turn for each in await ends(connection, tenant, session) for turn in each.rewind_ended.turns}


async def find_record(database: Database, tenant: str, session: str, key: str) -> Record | None:
    query = select(records.c.body).filter_by(tenant=tenant, session=session, key=key)
    async with database.connection() as connection:
        body = await connection.scalar(query)
    return Record.FromString(body) if body else None


async def add(journal: Journal, seq: int, work: DescribeRewindResponse) -> None:
    row = dict(seq=seq, work=work.SerializeToString(), check_time=func.now() + RESTART_DELAY)
    await journal.tx.execute(insert(rewinds).values(journal.key | row))


async def get(database: Database, ref: RewindRef) -> DescribeRewindResponse:
    async with database.connection() as connection:
        work = await connection.scalar(select(rewinds.c.work).filter_by(**vars(ref)))
    if work is None:
        raise NotFound(f"no rewind of {ref.session} is under way", "REWIND_NOT_FOUND")
    return DescribeRewindResponse.FromString(work)


async def take(journal: Journal, seq: int) -> DescribeRewindResponse | None:
    """None if the rewind is over already."""
    removal = delete(rewinds).filter_by(**journal.key, seq=seq)
    work = await journal.tx.scalar(removal.returning(rewinds.c.work))
    return None if work is None else DescribeRewindResponse.FromString(work)


async def claim_due(database: Database) -> list[RewindRef]:
    return [RewindRef(row.tenant, row.session, row.seq) for row in await _DUE.take(database, BATCH_SIZE)]


async def open_approvals(database: Database, tenant: str, session: str, after: int) -> list[Record]:
    """With no turn running, these are deferred calls."""
    asked = (records.c.tenant == tenant) & (records.c.session == session) & (records.c.seq == waits.c.seq)
    query = select(records.c.body).join_from(waits, records, asked).order_by(waits.c.seq)
    query = query.where(waits.c.tenant == tenant, waits.c.session == session, waits.c.seq > after)
    async with database.connection() as connection:
        bodies = await connection.scalars(query.where(waits.c.deadline.is_not(None)))
    return list(map(Record.FromString, bodies))


async def close_approvals(journal: Journal, ids: Sequence[str]) -> list[str]:
    closing = update(waits).filter_by(**journal.key).where(waits.c.id.in_(ids), waits.c.deadline.is_not(None))
    return list(await journal.tx.scalars(closing.values(deadline=None).returning(waits.c.id)))
