"""Ends the turns that their workflows do not end, and then cleans up after them through the outbox.

Ending a turn here needs only the database, so cancels and time limits work while anything else is down.
"""

import asyncio
import contextlib
import logging
from functools import partial

from retinue.api.execution.v1.execution_pb2 import CloseTurnRequest, CloseTurnResponse
from retinue.api.sessions.v1.journal_pb2 import TurnEnded
from retinue.api.sessions.v1.turns_pb2 import TurnKey
from retinue.clients.peers import Peers
from retinue.core.errors import FailedPrecondition, NotFound, Unavailable
from retinue.core.journal import stops
from retinue.core.workflows import TurnRef
from retinue.runtime.background import Background
from retinue.runtime.grpc.deadlines import answer_within
from retinue.sessions.dispatch import store as dispatch_store
from retinue.sessions.dispatch.dispatcher import Dispatcher
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.roots import require_running
from retinue.sessions.journal.store import Journals
from retinue.sessions.turns import cleanups, endings, time_limits
from retinue.sessions.turns import store as turn_store
from retinue.sessions.turns.descriptions import describe_turn

BATCH_SECONDS = 1
log = logging.getLogger(__name__)


class Stopper:
    def __init__(
        self, journals: Journals, dispatcher: Dispatcher, peers: Peers, background: Background
    ) -> None:
        self._journals, self._database, self._settings = journals, journals.database, journals.settings
        self._dispatcher, self._peers, self._background = dispatcher, peers, background

    def start(self) -> None:
        seconds = self._settings.sessions.sweep_seconds
        self._background.repeat(self._sweep_stops, seconds)
        for task in (cleanups.CLOSE_LEDGER, cleanups.STOP_WORKFLOW):
            self._background.repeat(partial(self._sweep_cleanups, task), seconds)

    async def end_turn(self, ref: TurnRef, ended: TurnEnded) -> None:
        """The turn is never run again, since its side effects may already have happened."""
        async with self._journals.open(ref.tenant, ref.session) as journal:
            require_running(journal.root, ref.turn)
            records = await turn_store.read_records(journal)
        await turn_store.stop_children(self._database, ref)
        step, closed = endings.last_reply(records).step, None
        if endings.open_calls(records):
            with contextlib.suppress(Unavailable):
                closed = await self._close_ledger(ref, step)
        async with self._journals.open(ref.tenant, ref.session) as journal:
            require_running(journal.root, ref.turn)
            is_same_step = endings.last_reply(await turn_store.read_records(journal)).step == step
            await cleanups.enqueue(journal, cleanups.STOP_WORKFLOW, ended.reason)
            if closed is not None and is_same_step:
                await turn_store.end(journal, ended, closed.results)
            else:
                await turn_store.end_without_ledger(journal, ended)
        log.warning("ended turn %s of %s: %s", ref.turn, ref.session, ended.message)

    async def _sweep_stops(self) -> None:
        while rows := await dispatch_store.claim_stops(self._database):
            # A turn that waits for execution's answer must not hold up the rest.
            checks = [self._background.start(self._stop_if_due(row)) for row in rows]
            await asyncio.wait(checks, timeout=BATCH_SECONDS)

    async def _stop_if_due(self, row: AnyRow) -> None:
        ref = TurnRef(row.tenant, row.session, row.turn)
        with contextlib.suppress(FailedPrecondition, NotFound):
            left = 0 if row.cancel_reason else await self._seconds_left(ref, row.now.timestamp())
            if left is not None and left <= 0:
                await self.end_turn(ref, endings.stopped(row.cancel_reason or stops.WALL_TIME))
            else:
                await turn_store.postpone_stop(self._database, ref, row.stop_time, left)

    async def _seconds_left(self, ref: TurnRef, now: float) -> float | None:
        """None if the turn has no time limit."""
        async with self._journals.open(ref.tenant, ref.session) as journal:
            turn = await describe_turn(journal.tx, ref.tenant, TurnKey(session=ref.session, turn=ref.turn))
            limit = time_limits.limit_of(turn, self._settings.limits.wall_seconds)
            if not limit:
                return None
            charged = time_limits.seconds_charged(await turn_store.read_records(journal), now)
        # The workflow of a turn that has begun knows the limit too, and gets the first chance.
        return limit - charged + (self._settings.sessions.stop_seconds if turn.HasField("snapshot") else 0)

    async def _sweep_cleanups(self, task: str) -> None:
        rows = await dispatch_store.claim_cleanups[task](self._database)
        await dispatch_store.run_all(map(self._clean_up, rows))

    async def _clean_up(self, row: AnyRow) -> None:
        ref = TurnRef(row.tenant, row.session, row.turn)
        if row.task == cleanups.CLOSE_LEDGER:
            await self._close_ledger(ref)
        else:
            await self._dispatcher.terminate_turn(ref, row.reason)
            await self._dispatcher.start_remember_workflow(ref)
        await cleanups.mark_done(self._database, row)

    async def _close_ledger(self, ref: TurnRef, step: int = 0) -> CloseTurnResponse:
        request = CloseTurnRequest(session=ref.session, turn=ref.turn, step=step)
        async with answer_within(stops.CLOSE_SECONDS, "execution"):
            closed: CloseTurnResponse = await self._peers.execution(ref.tenant).CloseTurn(request)
        return closed
