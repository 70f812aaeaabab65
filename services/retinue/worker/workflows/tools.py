"""How a turn runs the tool calls of a reply."""

import asyncio
from contextlib import nullcontext
from dataclasses import replace

from retinue.core.workflows import TurnRef, call_place
from retinue.worker.domain import signatures as do
from retinue.worker.domain.progress import Progress
from retinue.worker.domain.signatures import CallRef, ToolOutcome, ToolRun
from retinue.worker.workflows.calls import at_length, briefly
from retinue.worker.workflows.children import Children
from retinue.worker.workflows.waiting import Waiting, show_agent

# Most calls are over in less time than a trip through Temporal's queues takes. A cancel waits this long.
MOMENT_SECONDS = 0.25


class Tools:
    def __init__(self, ref: TurnRef, progress: Progress, waiting: Waiting, children: Children) -> None:
        self._ref, self._progress, self._waiting, self._children = ref, progress, waiting, children

    async def run_next(self) -> None:
        assert self._progress.terms
        calls, places = self._progress.next_calls(), asyncio.Semaphore(self._progress.terms.children_at_once)

        async def run(call: CallRef) -> None:
            async with places if call.starts_child else nullcontext():
                await self._run(call)

        await asyncio.gather(*map(run, calls))
        self._progress.finish_calls(len(calls))

    async def _run(self, call: CallRef) -> None:
        progress, woken = self._progress, False
        while not progress.ending:
            run = ToolRun(progress.place(self._ref), call.position, woken)
            outcome = await _try(run, call)
            progress.see(outcome.head)
            if outcome.terms:
                progress.hand_over(outcome.terms)
                show_agent(outcome.terms.agent)
            if outcome.child:
                await self._children.run(outcome.child)
            elif outcome.waits_for:
                await self._waiting.until_answered(
                    call_place(run.place.step, call.position), outcome.waits_for
                )
            else:
                return
            woken = True


async def _try(run: ToolRun, call: CallRef) -> ToolOutcome:
    """A call that outlasts its moment goes on in execution, and an ordinary activity attaches to it."""
    if call.quick:
        outcome = await briefly(do.RUN_TOOL, replace(run, seconds=MOMENT_SECONDS), call.tool)
        if not outcome.running:
            return outcome
    return await at_length(do.RUN_TOOL, run, call.tool)
