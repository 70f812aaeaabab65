"""Retries what is left in the outbox, ends turns whose workflow is lost, and expires overdue waits."""

import contextlib

from temporalio.client import WorkflowExecutionStatus

from retinue.core.errors import FailedPrecondition, NotFound
from retinue.core.workflows import SessionRef, TurnRef
from retinue.runtime.background import Background
from retinue.sessions.approvals import verdicts
from retinue.sessions.dispatch import store as dispatch_store
from retinue.sessions.dispatch.dispatcher import Dispatcher
from retinue.sessions.dispatch.inspector import Inspector
from retinue.sessions.dispatch.stopper import Stopper
from retinue.sessions.dispatch.store import run_all
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.snapshots import parent_snapshot
from retinue.sessions.journal.store import Journals
from retinue.sessions.turns import endings
from retinue.sessions.waits import store as wait_store
from retinue.sessions.waits.answers import expiry_record

_ALIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


class Sweeper:
    def __init__(
        self, journals: Journals, dispatcher: Dispatcher, stopper: Stopper, inspector: Inspector
    ) -> None:
        self._journals, self._database = journals, journals.database
        self._dispatcher, self._stopper, self._inspector = dispatcher, stopper, inspector

    def start(self, background: Background, seconds: float) -> None:
        for sweep in (self._sweep_turns, self._sweep_signals, self._sweep_waits, self._sweep_purges):
            background.repeat(sweep, seconds)

    async def _sweep_turns(self) -> None:
        await run_all(map(self._check_turn, await dispatch_store.claim_turns(self._database)))

    async def _sweep_signals(self) -> None:
        await run_all(map(self._dispatcher.send_signal, await dispatch_store.claim_signals(self._database)))

    async def _sweep_waits(self) -> None:
        overdue = await wait_store.claim_overdue(self._database, dispatch_store.BATCH_SIZE)
        await run_all(map(self._expire, overdue))

    async def _sweep_purges(self) -> None:
        rows = await dispatch_store.claim_purges(self._database)
        await run_all(self._dispatcher.start_purge(SessionRef(row.tenant, row.session)) for row in rows)

    async def _check_turn(self, row: AnyRow) -> None:
        ref = TurnRef(row.tenant, row.session, row.turn)
        with contextlib.suppress(FailedPrecondition, NotFound):
            if row.restored:
                await self._stopper.end_turn(ref, endings.RESTORED)
            elif (status := await self._inspector.check_turn(ref, row.blocked_by)) is None:
                # The start was lost, or Temporal has lost data. A new workflow goes on from the journal.
                if not (row.parent and await self._parent_is_waiting(ref)):
                    await self._dispatcher.start_turn(ref, row.agent)
            elif status not in _ALIVE:
                await self._stopper.end_turn(ref, endings.workflow_lost(status.name.lower()))

    async def _parent_is_waiting(self, ref: TurnRef) -> bool:
        child = await self._journals.get(ref.tenant, ref.session)
        async with self._database.connection() as connection:
            return await parent_snapshot(connection, ref.tenant, child) is not None

    async def _expire(self, wait: wait_store.Wait) -> None:
        record = expiry_record(wait.asked)
        record.provenance.trust = wait.asked.provenance.trust
        with contextlib.suppress(FailedPrecondition, NotFound):
            async with self._journals.open(wait.tenant, wait.session) as journal:
                await verdicts.answer(journal, wait, record, b"expired")
