"""What a turn leaves running when it ends: children that outlive it, and for which it does not wait."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import WorkflowAlreadyStartedError

from retinue.core import workflows as names
from retinue.worker.domain.signatures import Ended
from retinue.worker.workflows.calls import inherited_attributes


async def start_follow_ups(ended: Ended) -> None:
    if turn := ended.to_remember:
        name = names.workflow_id(names.REMEMBER, turn.session, turn.turn)
        await _abandon(names.REMEMBER, name, turn, "remember the turn")
    if ended.to_enrich:
        await _abandon(names.ENRICH, ended.to_enrich.workflow_id, ended.to_enrich, "enrich the commit")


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
