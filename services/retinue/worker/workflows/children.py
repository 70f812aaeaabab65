"""A turn's children, each a turn of its own: running them, and stopping them before the parent ends."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDReusePolicy,
)
from temporalio.exceptions import FailureError

from retinue.core import workflows as names
from retinue.worker.domain.signatures import PARENT_ENDED, Child
from retinue.worker.workflows.waiting import Waiting

SWEEP_SECONDS = 1


class Children:
    def __init__(self, waiting: Waiting) -> None:
        self._waiting, self._stopping = waiting, False
        self._runs: dict[Child, asyncio.Task[None]] = {}

    async def run(self, child: Child) -> None:
        """How it ended is in the journal. A cancel leaves it to `stop`."""
        if child in self._runs:
            # Its workflow closed without ending its turn, which the sweeper will do.
            await workflow.sleep(SWEEP_SECONDS, summary=f"wait for the end of {child.summary}")
        else:
            self._runs[child] = asyncio.create_task(self._see_through(child))
            await asyncio.shield(self._runs[child])

    async def stop(self) -> None:
        self._stopping = True
        for run in self._runs.values():
            await run

    async def _see_through(self, child: Child) -> None:
        name = names.workflow_id(names.TURN, child.ref.session, child.ref.turn)
        with contextlib.suppress(FailureError):
            handle = await workflow.start_child_workflow(
                names.TURN,
                child.ref,
                id=name,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                task_timeout=workflow.info().task_timeout,
                search_attributes=_attributes(child),
                static_summary=child.summary,
            )
            await workflow.wait_condition(lambda: handle.done() or self._stopping)
            if not handle.done():
                with contextlib.suppress(FailureError):
                    await handle.signal(names.CANCEL_SIGNAL, PARENT_ENDED)
            await handle
        self._waiting.child_waits(name, "")


def _attributes(child: Child) -> TypedSearchAttributes:
    values = names.turn_attributes(child.ref, child.agent)
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword(key), value) for key, value in values.items()]
    )
