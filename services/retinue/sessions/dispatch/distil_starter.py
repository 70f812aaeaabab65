"""Has a session's ended turns distilled together, once it is idle or enough of them have waited.

A turn's last write marks its root, so a turn pays for no statement and no workflow of its own.
"""

from datetime import timedelta

from sqlalchemy import case, func, update

from retinue.core import workflows as names
from retinue.core.workflows import TurnBatch
from retinue.runtime.database.connections import Database
from retinue.runtime.database.due_rows import Due
from retinue.runtime.settings import Memory
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.store import BATCH_SIZE, run_all
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import roots

RETRY_DELAY = timedelta(seconds=5)
_root = roots.c
_last_ended = case((_root.active_turn == 0, _root.last_turn), else_=_root.active_turn - 1)


class DistilStarter:
    def __init__(self, database: Database, workflows: Workflows, settings: Memory) -> None:
        self._database, self._workflows = database, workflows
        idle_since = func.now() - timedelta(seconds=settings.distil_idle_seconds)
        is_due = (
            ((_root.active_turn == 0) & (_root.update_time <= idle_since))
            | (_last_ended - _root.undistilled_turn + 1 >= settings.distil_turns)
            | (_root.undistilled_time <= func.now() - timedelta(seconds=settings.distil_wait_seconds))
        )
        self._due = Due(
            _root.undistilled_time,
            (_root.undistilled_time <= func.now()) & is_due,
            func.now() + RETRY_DELAY,
            (_root.tenant, _root.id, _root.undistilled_turn, _last_ended.label("last_ended")),
        )

    async def sweep(self) -> None:
        while True:
            rows = await self._due.take(self._database, BATCH_SIZE)
            await run_all(map(self._start, rows))
            if len(rows) < BATCH_SIZE:
                return

    async def _start(self, row: AnyRow) -> None:
        batch = TurnBatch(row.tenant, row.id, row.undistilled_turn, row.last_ended)
        await self._workflows.start(
            names.DISTIL, batch.workflow_id, batch, names.attributes(batch), once=True
        )
        # Another turn may have ended meanwhile.
        has_more = _last_ended > batch.last_turn
        started = update(roots).filter_by(tenant=row.tenant, id=row.id, undistilled_turn=batch.first_turn)
        rest = dict(
            undistilled_turn=case((has_more, batch.last_turn + 1)),
            undistilled_time=case((has_more, func.now())),
        )
        async with self._database.connection() as connection:
            await connection.execute(started.values(rest))
