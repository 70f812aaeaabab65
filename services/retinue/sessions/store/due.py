"""What the sweeper should look at now. Taking a row postpones it, so replicas share the work."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Table, case, func, select, tuple_, update

from retinue.runtime.database import Database
from retinue.sessions.store import tables
from retinue.sessions.store.journals import AnyRow

BATCH = 200
SOON, LATEST = timedelta(seconds=2), timedelta(seconds=30)


async def turns(database: Database) -> Sequence[AnyRow]:
    """A turn is checked less often as it ages, since one may wait a day for a person."""
    turn = tables.turns.c
    aged = func.least(func.greatest((func.now() - turn.start_time) / 10, SOON), LATEST)
    pause = case((turn.snapshot.is_(None), SOON), else_=aged)
    columns = (turn.tenant, turn.session, turn.turn, turn.agent, turn.snapshot.is_not(None).label("begun"))
    return await _take(database, tables.turns, pause, columns)


async def signals(database: Database) -> Sequence[AnyRow]:
    return await _take(database, tables.signals, SOON, tuple(tables.signals.c))


async def announcements(database: Database) -> Sequence[AnyRow]:
    table = tables.announcements
    return await _take(database, table, SOON, (table.c.tenant, table.c.session))


async def purges(database: Database) -> Sequence[AnyRow]:
    table = tables.tombstones
    return await _take(database, table, LATEST, (table.c.tenant, table.c.session), ~table.c.erased)


async def _take(
    database: Database,
    table: Table,
    pause: ColumnElement[Any] | timedelta,
    columns: Sequence[ColumnElement[Any]],
    *conditions: ColumnElement[bool],
) -> Sequence[AnyRow]:
    due = select(*table.primary_key).where(table.c.check_time <= func.now(), *conditions)
    due = due.order_by(table.c.check_time).limit(BATCH).with_for_update(skip_locked=True).correlate(None)
    change = update(table).where(tuple_(*table.primary_key).in_(due)).values(check_time=func.now() + pause)
    async with database.connection() as connection:
        return (await connection.execute(change.returning(*columns))).all()
