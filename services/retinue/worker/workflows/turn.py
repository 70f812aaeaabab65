"""A turn: call the model, run its tools, and repeat until it answers."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from temporalio import workflow
from temporalio.exceptions import ApplicationError, FailureError, is_cancelled_exception

from retinue.core import workflows as names
from retinue.core.workflows import TurnRef, call_place
from retinue.worker.domain import signatures as do
from retinue.worker.domain.progress import TurnStart
from retinue.worker.domain.signatures import End, Ending, Reduce
from retinue.worker.workflows.calls import at_length, briefly
from retinue.worker.workflows.children import Children
from retinue.worker.workflows.follow_ups import start_follow_ups
from retinue.worker.workflows.recovery import recover
from retinue.worker.workflows.steps import take_step
from retinue.worker.workflows.tools import Tools
from retinue.worker.workflows.waiting import Waiting, show_state

# Far below Temporal's limit, since a worker that takes a turn over must replay this many events first.
LONG_HISTORY = 1000


@workflow.defn(name=names.TURN)
class Turn:
    @workflow.init
    def __init__(self, start: TurnStart) -> None:
        self._ref, self._progress = TurnRef(start.tenant, start.session, start.turn), start.progress
        self._waiting = Waiting(self._progress)
        self._children = Children(self._waiting)
        self._tools = Tools(self._ref, self._progress, self._waiting, self._children)
        self._work: asyncio.Task[None] | None = None

    @workflow.run
    async def run(self, start: TurnStart) -> Ending:
        with self._failure_ends_the_turn():
            terms = self._progress.terms = self._progress.terms or await briefly(
                do.BEGIN_TURN, self._ref, "begin"
            )
            self._progress.end(terms.ending)
            clock = asyncio.create_task(self._keep_time(terms.wall_seconds))
            self._work = asyncio.create_task(self._advance())
            try:
                await self._work
            finally:
                clock.cancel()
        if self._progress.ending is None:
            self._waiting.charge()
            workflow.continue_as_new(replace(start, progress=self._progress))
        return await self._end(self._progress.ending)

    @workflow.signal(name=names.CANCEL_SIGNAL)
    def cancel(self, reason: str) -> None:
        self._stop(Ending(do.CANCELLED, reason))

    @workflow.signal(name=names.ANSWERED_SIGNAL)
    def answered(self, place: str) -> None:
        self._waiting.wake(place)

    @workflow.signal(name=names.CHILD_WAITS_SIGNAL)
    def child_waits(self, child: str, what: str) -> None:
        self._waiting.child_waits(child, what)

    async def _advance(self) -> None:
        progress = self._progress
        while not progress.ending and not _history_is_long():
            if progress.calls:
                await self._tools.run_next()
            elif progress.needs:
                await self._make_room()
            else:
                await self._take_step()

    async def _take_step(self) -> None:
        assert self._progress.terms
        step = await take_step(self._progress.place(self._ref), self._progress.terms)
        pause = self._progress.take(step, workflow.time())
        if pause and step.setback and not self._progress.ending:
            await workflow.sleep(pause, summary=f"retry after {step.setback.reason}")

    async def _make_room(self) -> None:
        place = self._progress.place(self._ref)
        if self._progress.needs == do.COMPACTION:
            reduced = await at_length(do.REDUCE, Reduce(place, do.COMPACTION), "compaction")
        else:
            reduced = await recover(place)
        self._progress.see(reduced.head)
        self._progress.end(reduced.ending)
        if not reduced.waits_for:
            self._progress.needs = ""
        elif not self._progress.ending:
            await self._waiting.until_answered(call_place(place.step, do.COMPRESSION), reduced.waits_for)

    async def _end(self, ending: Ending) -> Ending:
        await self._children.stop()
        end = End(self._progress.place(self._ref), ending)
        ended = await briefly(do.END_TURN, end, f"end: {ending.reason}")
        show_state(ending.status)
        await start_follow_ups(ended)
        if ending.status == do.FAILED:
            raise ApplicationError(ending.reason, type=ending.reason, non_retryable=True)
        return ending

    async def _keep_time(self, seconds: float) -> None:
        if seconds:
            await self._waiting.until_time_is_up(seconds)
            self._stop(Ending(do.LIMIT_REACHED, "wall_time"))

    def _stop(self, ending: Ending) -> None:
        if not self._progress.ending:
            self._progress.end(ending)
            if self._work:
                self._work.cancel()

    @contextmanager
    def _failure_ends_the_turn(self) -> Iterator[None]:
        try:
            yield
        except (asyncio.CancelledError, FailureError) as error:
            cancelled = is_cancelled_exception(error)
            self._progress.end(
                Ending(do.CANCELLED, "workflow_cancelled") if cancelled else Ending(do.FAILED, _reason(error))
            )


def _history_is_long() -> bool:
    info = workflow.info()
    return info.get_current_history_length() > LONG_HISTORY or info.is_continue_as_new_suggested()


def _reason(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (error.type or "").lower() if isinstance(error, ApplicationError) else "internal_error"
