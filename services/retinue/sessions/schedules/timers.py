"""Keeps Temporal in step with the schedules: a timer for one that fires once, else a Temporal Schedule.

Both only start a workflow that calls `FireSchedule`. If none has done so shortly after a schedule is due, one
is started from here, and what Temporal lacks is made again. That covers a Temporal that was restored or
emptied, and the hour that daylight saving time skips, in which a Temporal Schedule does not fire.
"""

from datetime import timedelta

from sqlalchemy import delete, func

from retinue.core import workflows as names
from retinue.core.workflows import ScheduleRef
from retinue.runtime.background import Background
from retinue.runtime.database.connections import Database
from retinue.runtime.database.due_rows import Due
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.store import BATCH_SIZE, run_all
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.schedules import store
from retinue.sessions.schedules.calendars import spec_of
from retinue.sessions.tables import schedule_removals, schedules

OVERDUE_AFTER = timedelta(seconds=5)
RETRY_AFTER, LONGEST_RETRY_AFTER = timedelta(seconds=5), timedelta(seconds=60)
CLEAN_UP_SECONDS = 3600
_CHECKS, _REMOVALS = (
    Due(table.c.check_time, table.c.check_time <= func.now(), func.now() + RETRY_AFTER)
    for table in (schedules, schedule_removals)
)


class Timers:
    def __init__(self, database: Database, workflows: Workflows, background: Background) -> None:
        self._database, self._workflows, self._background = database, workflows, background

    def start(self, seconds: float) -> None:
        for sweep in (self._sweep_checks, self._sweep_removals):
            self._background.repeat(sweep, seconds)
        self._background.repeat(lambda: store.delete_old(self._database), CLEAN_UP_SECONDS)

    def changed(self, row: AnyRow) -> None:
        """Call it after the commit."""
        self._background.start(self._update(row))

    async def remove_calendar(self, ref: ScheduleRef) -> None:
        await self._workflows.delete_schedule(ref.workflow_id)

    async def _sweep_checks(self) -> None:
        while rows := await _CHECKS.take(self._database, BATCH_SIZE):
            await run_all(map(self._update, rows))

    async def _sweep_removals(self) -> None:
        async def remove(row: AnyRow) -> None:
            await self._remove(row)
            async with self._database.connection() as connection:
                await connection.execute(delete(schedule_removals).filter_by(tenant=row.tenant, id=row.id))

        while rows := await _REMOVALS.take(self._database, BATCH_SIZE):
            await run_all(map(remove, rows))

    async def _update(self, row: AnyRow) -> None:
        check_time = None
        if row.state == store.ACTIVE:
            await self._set(row)
            # While the workers are down, the overdue schedules are checked less and less often.
            pause = min(max((row.now - row.next_time) / 4, RETRY_AFTER), LONGEST_RETRY_AFTER)
            check_time = max(row.next_time + OVERDUE_AFTER, row.now + pause)
        else:
            await self._remove(row)
        if await store.set_check_time(self._database, row, check_time):
            return
        # Temporal may have been told of a later change first.
        async with self._database.connection() as connection:
            latest = await store.find(connection, row.tenant, row.id)
        await (self._update(latest) if latest else self._remove(row))

    async def _set(self, row: AnyRow) -> None:
        ref, attributes = ScheduleRef(row.tenant, row.id), {names.TENANT_ATTRIBUTE: row.tenant}
        wait = row.next_time - row.now
        if wait <= timedelta():
            await self._workflows.start(names.SCHEDULE, f"{ref.workflow_id}/overdue", ref, attributes)
        elif not row.cron:
            await self._workflows.start(names.SCHEDULE, ref.workflow_id, ref, attributes, delay=wait)
        if row.cron:
            spec = spec_of(row.cron, row.time_zone)
            await self._workflows.create_schedule(names.SCHEDULE, ref.workflow_id, ref, attributes, spec)

    async def _remove(self, row: AnyRow) -> None:
        ref = ScheduleRef(row.tenant, row.id)
        if row.cron:
            await self.remove_calendar(ref)
        else:
            await self._workflows.terminate(ref.workflow_id, "its schedule is no longer active")
