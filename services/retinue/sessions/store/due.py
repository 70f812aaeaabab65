"""What the sweeper should look at now."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, case, func

from retinue.runtime.database import Database
from retinue.runtime.due import take
from retinue.sessions.store import restores, tables
from retinue.sessions.store.journals import AnyRow

BATCH = 200
SOON, LATER, LATEST = (timedelta(seconds=seconds) for seconds in (2, 5, 120))
PURGE_AGAIN = timedelta(seconds=30)


async def turns(database: Database) -> Sequence[AnyRow]:
    """A turn is checked less often as it ages, since one may wait a day for a person."""
    turn = tables.turns.c
    longest = case((turn.snapshot.is_(None), LATER), else_=LATEST)
    pause = func.least(func.greatest((func.now() - turn.start_time) / 2, SOON), longest)
    facts = (turn.snapshot.is_not(None).label("begun"), restores.is_restored(tables.turns))
    return await _take(
        database, tables.turns, pause, (turn.tenant, turn.session, turn.turn, turn.agent, turn.parent, *facts)
    )


async def signals(database: Database) -> Sequence[AnyRow]:
    return await _take(database, tables.signals, SOON)


async def announcements(database: Database) -> Sequence[AnyRow]:
    return await _take(database, tables.announcements, SOON)


async def purges(database: Database) -> Sequence[AnyRow]:
    return await _take(database, tables.tombstones, PURGE_AGAIN, (), ~tables.tombstones.c.erased)


async def _take(
    database: Database,
    table: Table,
    pause: ColumnElement[Any] | timedelta,
    columns: Sequence[ColumnElement[Any]] = (),
    *conditions: ColumnElement[bool],
) -> Sequence[AnyRow]:
    time = table.c.check_time
    return await take(
        database, time, and_(time <= func.now(), *conditions), func.now() + pause, BATCH, columns
    )
