"""Firing a schedule. One transaction stores the message and moves the schedule on, so it happens once."""

import logging
from datetime import timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.journal_pb2 import Provenance
from retinue.api.sessions.v1.schedules_pb2 import Schedule
from retinue.api.sessions.v1.sessions_pb2 import Session, TurnOptions
from retinue.core.errors import (
    Aborted,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    RetinueError,
)
from retinue.core.filters import FILTER_FAILED
from retinue.core.ids import SESSION_PREFIX, derived_id
from retinue.core.workflows import ScheduleRef
from retinue.sessions import tables
from retinue.sessions.journal import roots
from retinue.sessions.journal.intake import Intake
from retinue.sessions.journal.quota_queue import open_for_message
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.store import Journals
from retinue.sessions.quotas import plans
from retinue.sessions.schedules import store, times
from retinue.sessions.schedules.grants import Grants
from retinue.sessions.schedules.timers import OVERDUE_AFTER, Timers
from retinue.sessions.turns import restores, system_messages

SOURCE = "schedule"
# Temporal's clock may be ahead of the database's. A call that is earlier than this is not for this firing.
MAX_EARLY = timedelta(seconds=10)
# A quota may be raised before it resets.
MAX_POSTPONE_SECONDS = 60
log = logging.getLogger(__name__)


class Firing:
    def __init__(self, journals: Journals, intake: Intake, timers: Timers, grants: Grants) -> None:
        self._journals, self._database, self._settings = journals, journals.database, journals.settings
        self._intake, self._timers, self._grants = intake, timers, grants

    async def fire(self, ref: ScheduleRef) -> float:
        """Returns in how many seconds to call again, or 0."""
        async with self._database.connection() as connection:
            row = await store.find(connection, ref.tenant, ref.schedule)
        if row is None or row.state != store.ACTIVE:
            # A restore of Temporal brings back the schedules that were removed since.
            await self._timers.remove_calendar(ref)
        elif row.next_time <= row.now:
            await self._fire_due(row)
        elif (early := row.next_time - row.now) <= MAX_EARLY:
            return float(early.total_seconds())
        return 0

    async def trigger(self, row: AnyRow, request_id: str) -> AnyRow:
        """Fire ahead of time, and return the row as it then is. A refusal leaves the schedule as it was."""
        occasion = f"request {request_id}"
        async with self._database.connection() as connection:
            if await _was_sent(connection, row, occasion):
                return row
            store.require_pending(row)
            if row.reason == store.TOKEN_REVOKED or self._grants.is_revoked(row.grant_keys, row.grant_time):
                message = "the token behind this schedule has been revoked; resume the schedule first"
                raise FailedPrecondition(message, "SCHEDULE_TOKEN_REVOKED")
            await plans.require_enabled(connection, row.tenant, self._settings, "schedules")
            if await _overlaps(connection, row):
                message = "the schedule's previous message has not been answered yet; try again later"
                raise FailedPrecondition(message, "SCHEDULE_OVERLAP")
        changed = await self._send(row, occasion, {} if row.cron else dict(state=store.FINISHED, reason=""))
        if changed is None:
            raise Aborted("the schedule changed meanwhile; try again", "SCHEDULE_CHANGED")
        self._timers.changed(changed)
        return changed

    async def _fire_due(self, row: AnyRow) -> None:
        try:
            outcome = await self._obstacle(row)
            if not outcome:
                await self._send(row, row.next_time.isoformat(), _moved_on(row) | dict(reason=""))
        except (FailedPrecondition, InvalidArgument, NotFound, PermissionDenied, ResourceExhausted) as error:
            log.warning("the schedule %s did not fire: %s", row.id, error.reason)
            outcome = _after_refusal(error)
        if outcome:
            async with self._database.connection() as connection:
                await store.change(connection, row, **outcome)

    async def _obstacle(self, row: AnyRow) -> dict[str, Any] | None:
        """What becomes of the schedule, if this firing is not to be sent."""
        if self._grants.is_revoked(row.grant_keys, row.grant_time):
            return dict(state=store.PAUSED, reason=store.TOKEN_REVOKED)
        if row.restored:
            return _skipped(row, "restored")
        async with self._database.connection() as connection:
            await plans.require_enabled(connection, row.tenant, self._settings, "schedules")
            return _skipped(row, "overlap") if await _overlaps(connection, row) else None

    async def _send(self, row: AnyRow, occasion: str, changes: dict[str, Any]) -> AnyRow | None:
        """Returns the changed row. If the schedule has changed since `row` was read, it sends nothing."""
        tenant, schedule = row.tenant, Schedule.FromString(row.body)
        message_id, new_session_id = _ids_of(row, occasion)
        sender = Provenance.FromString(row.sender)
        sender.token.ParseFromString(row.token)
        message = system_messages.system_message(message_id, SOURCE, schedule.text, sender)
        if row.session:
            root = await self._journals.get(tenant, row.session)
        else:
            root = roots.new_root(new_session_id, schedule.new_session)
        await self._intake.prepare_message(tenant, root, message, sender)
        if not row.session:
            await self._journals.create(tenant, root, b"", [])
        async with open_for_message(self._journals, tenant, root.id) as journal:
            changed = await store.change(journal.tx, row, **changes | _sent(row, root, message_id))
            if changed:
                await system_messages.submit(journal, message, TurnOptions.FromString(row.options))
        return changed


def _ids_of(row: AnyRow, occasion: str) -> tuple[str, str]:
    """Of a firing's message, and of its session if it gets a new one."""
    return derived_id("msg_", row.id, occasion), derived_id(SESSION_PREFIX, row.id, occasion)


async def _was_sent(connection: AsyncConnection, row: AnyRow, occasion: str) -> bool:
    message_id, new_session_id = _ids_of(row, occasion)
    place = dict(tenant=row.tenant, session=row.session or new_session_id, id=message_id)
    return bool(await connection.scalar(select(tables.inbox.c.id).filter_by(**place)))


async def _overlaps(connection: AsyncConnection, row: AnyRow) -> bool:
    """Whether the last message still waits in its session or, in a session of its own, is being answered."""
    if not row.last_session:
        return False
    if row.session:
        waiting = select(tables.inbox.c.id).where(tables.inbox.c.record.is_not(None))
        query = waiting.filter_by(id=row.last_message_id)
    else:
        query = select(tables.turns.c.session).filter_by(turn=1)
    return bool(await connection.scalar(query.filter_by(tenant=row.tenant, session=row.last_session)))


def _moved_on(row: AnyRow) -> dict[str, Any]:
    """The next time follows the present, so all the times that were missed make one firing."""
    if not row.cron:
        return dict(state=store.FINISHED, check_time=None)
    due = times.next_time(row.cron, row.time_zone, row.now)
    return dict(next_time=due, check_time=due + OVERDUE_AFTER, origin=restores.THIS_DATABASE)


def _sent(row: AnyRow, root: Session, message_id: str) -> dict[str, Any]:
    last = dict(last_time=row.now, last_session=root.id, last_message_id=message_id)
    return last | dict(firings=row.firings + 1)


def _skipped(row: AnyRow, reason: str) -> dict[str, Any]:
    return _moved_on(row) | dict(skipped=row.skipped + 1, reason=reason)


def _after_refusal(error: RetinueError) -> dict[str, Any]:
    """The schedule waits if the cause will pass, ends if it cannot, and else is paused."""
    reason = error.reason.lower()
    if isinstance(error, ResourceExhausted) or error.reason == FILTER_FAILED:
        seconds = min(error.retry_after or MAX_POSTPONE_SECONDS, MAX_POSTPONE_SECONDS)
        return dict(reason=reason, check_time=func.now() + timedelta(seconds=seconds))
    return dict(reason=reason, state=store.FINISHED if error.reason == "SESSION_CLOSED" else store.PAUSED)
