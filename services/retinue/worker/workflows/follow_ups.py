"""What a turn leaves running when it ends: children that outlive it, and for which it does not wait."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from retinue.core import workflows as names
from retinue.core.workflows import TurnRef
from retinue.worker.domain.signatures import KEEP_TURN, Ended, Kept, ToRemember
from retinue.worker.workflows.calls import inherited_attributes

# A local activity holds one of the few slots for workflow tasks.
KEEP_TIME = timedelta(seconds=1)


async def start_follow_ups(ended: Ended) -> None:
    if turn := ended.to_remember:
        kept = await _keep(turn) if ended.keep_first else None
        if kept != Kept():
            name = names.workflow_id(names.REMEMBER, turn.session, turn.turn)
            await _abandon(names.REMEMBER, name, ToRemember(**vars(turn), kept=kept), "remember the turn")
    if ended.to_enrich:
        await _abandon(names.ENRICH, ended.to_enrich.workflow_id, ended.to_enrich, "enrich the commit")


async def _keep(turn: TurnRef) -> Kept | None:
    """One short try. A child costs more than the keeping, and most turns leave it nothing else to do."""
    try:
        kept: Kept = await workflow.execute_local_activity(
            KEEP_TURN.name,
            turn,
            result_type=Kept,
            start_to_close_timeout=KEEP_TIME,
            retry_policy=RetryPolicy(maximum_attempts=1),
            summary="keep the messages",
        )
    except (FailureError, asyncio.CancelledError):
        return None
    return kept


async def _abandon(kind: str, name: str, argument: object, summary: str) -> None:
    # A service that looks for such work may have been quicker.
    with contextlib.suppress(WorkflowAlreadyStartedError):
        await workflow.start_child_workflow(
            kind,
            argument,
            id=name,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            task_timeout=workflow.info().task_timeout,
            search_attributes=inherited_attributes(),
            static_summary=summary,
        )
