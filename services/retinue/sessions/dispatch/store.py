"""Claiming the outbox rows that are due for a retry or a check."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Table, and_, case, func, select, update

from retinue.api.sessions.v1.journal_pb2 import Provenance
from retinue.core import outages
from retinue.core.workflows import TurnRef
from retinue.runtime.database.connections import Database
from retinue.runtime.database.due_rows import Due
from retinue.runtime.telemetry import traces
from retinue.sessions import tables
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.turns import cleanups, restores

# Each row costs a call to Temporal, and most fall due when the workers are already behind.
BATCH_SIZE = 50
MIN_DELAY, MAX_DELAY = timedelta(seconds=2), timedelta(seconds=120)
MAX_DELAY_BEFORE_BEGIN = timedelta(seconds=5)
PURGE_RETRY_DELAY = timedelta(seconds=30)
MAX_DELAY_WHILE_BLOCKED = timedelta(seconds=15)
STOP_RETRY_DELAY = timedelta(seconds=10)


def _claimer(
    table: Table,
    delay: ColumnElement[Any] | timedelta,
    columns: Sequence[ColumnElement[Any]] = (),
    *conditions: ColumnElement[bool],
) -> Callable[[Database], Awaitable[Sequence[AnyRow]]]:
    time = table.c.check_time
    return partial(
        Due(time, and_(time <= func.now(), *conditions), func.now() + delay, columns).take, limit=BATCH_SIZE
    )


# A turn is checked less often as it ages, since one may wait a day for a person.
_turn = tables.turns.c
_longest = case((_turn.snapshot.is_(None), MAX_DELAY_BEFORE_BEGIN), else_=MAX_DELAY)
# SQLAlchemy deprecates `/` on an interval.
_half_age = (func.now() - _turn.start_time).self_group().op("/")(2)
_delay = func.least(func.greatest(_half_age, MIN_DELAY), _longest)
_state = (_turn.blocked_by, restores.is_restored(tables.turns))
claim_turns = _claimer(
    tables.turns, _delay, (_turn.tenant, _turn.session, _turn.turn, _turn.agent, _turn.parent, *_state)
)
claim_signals = _claimer(tables.signals, MIN_DELAY)
claim_announcements = _claimer(tables.announcements, MIN_DELAY)
claim_purges = _claimer(tables.tombstones, PURGE_RETRY_DELAY, (), ~tables.tombstones.c.erased)
claim_cleanups = {
    task: _claimer(tables.cleanups, MIN_DELAY, (), tables.cleanups.c.task == task)
    for task in (cleanups.CLOSE_LEDGER, cleanups.STOP_WORKFLOW)
}
_stops = Due(
    _turn.stop_time,
    _turn.stop_time <= func.now(),
    func.now() + STOP_RETRY_DELAY,
    (_turn.tenant, _turn.session, _turn.turn, _turn.cancel_reason, _turn.stop_time),
)
claim_stops = partial(_stops.take, limit=BATCH_SIZE)


async def run_all(work: Iterable[Awaitable[None]]) -> None:
    """Run all to their end, so that one row's failure delays no other. Then raise the first failure."""
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome


async def set_blocked_by(database: Database, ref: TurnRef, cause: str) -> None:
    change = update(tables.turns).filter_by(tenant=ref.tenant, session=ref.session, turn=ref.turn)
    # An outage of Temporal blocks every turn, and checking them all sooner would delay those that must start.
    if cause not in ("", outages.TEMPORAL):
        change = change.values(check_time=func.least(_turn.check_time, func.now() + MAX_DELAY_WHILE_BLOCKED))
    async with database.connection() as connection:
        await connection.execute(change.values(blocked_by=cause))


async def trace_parent_of(database: Database, tenant: str, session: str) -> str:
    """The `traceparent` of the message that the running turn answers, which may have been queued long ago."""
    if not traces.spans:
        return ""
    async with database.connection() as connection:
        sender = await connection.scalar(select(_turn.sender).filter_by(tenant=tenant, session=session))
    return Provenance.FromString(sender or b"").trace_parent
