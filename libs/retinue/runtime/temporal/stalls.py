"""What holds a workflow up, judged from Temporal's description of it and from its latest events."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from google.protobuf.timestamp_pb2 import Timestamp
from temporalio.api.enums.v1 import (
    PendingActivityState,
    PendingWorkflowTaskState,
    TimeoutType,
    WorkflowTaskFailedCause,
)
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse

from retinue.core import outages

FAILING_WORKFLOW = "failing_workflow"
# A task that no worker has taken for this long counts as waiting for one.
UNCLAIMED_SECONDS = 10
# Only a task's first attempt can report why it failed, and later ones time out. If the first timed out too,
# the history names no cause. After this many timeouts in a row, the workflow counts as unable to replay.
MAX_TASK_TIMEOUTS = 3
_CANNOT_REPLAY = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR
_CODE_FAULTS = (
    _CANNOT_REPLAY,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
)


@dataclass(frozen=True)
class Stall:
    cause: str = ""
    """A component, or `FAILING_WORKFLOW`; empty if nothing holds the workflow up."""
    is_retrying: bool = False
    """Whether the cause is that of an earlier attempt, so that the running one may be succeeding."""


@dataclass(frozen=True)
class Standstill:
    """A running workflow that has nothing under way, or that no worker can replay."""

    state: str
    """Its search attribute `RetinueState`."""
    since: float
    can_replay: bool = True
    is_sleeping: bool = False
    """Whether the last thing that it did was to start a timer."""


def stall_of(found: DescribeWorkflowExecutionResponse, now: float) -> Stall:
    def is_old(time: Timestamp) -> bool:
        return 0 < time.seconds < now - UNCLAIMED_SECONDS

    task = found.pending_workflow_task
    is_unclaimed = task.state == PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED
    if is_unclaimed and is_old(task.scheduled_time):
        return Stall(outages.WORKER)
    for activity in found.pending_activities:
        is_running = activity.state != PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
        if not is_running and is_old(activity.scheduled_time):
            return Stall(outages.WORKER)
        if component := outages.component_of(activity.last_failure.application_failure_info.type):
            return Stall(component, is_running)
    return Stall()


def has_failing_task(found: DescribeWorkflowExecutionResponse, newest_first: Sequence[HistoryEvent]) -> bool:
    """Whether the workflow's code has failed, or could not replay, since it last completed a task."""
    return _first_failure(found, _since_last_task(newest_first), _CODE_FAULTS) is not None


def may_stand_still(found: DescribeWorkflowExecutionResponse) -> bool:
    """False if the description is enough to rule a standstill out."""
    return found.pending_workflow_task.attempt > 1 or not _has_pending_work(found)


def standstill_of(
    found: DescribeWorkflowExecutionResponse, newest_first: Sequence[HistoryEvent], state: str
) -> Standstill | None:
    recent = _since_last_task(newest_first)
    if failure := _first_failure(found, recent, [_CANNOT_REPLAY]):
        return Standstill(state, failure.event_time.ToNanoseconds() / 1e9, can_replay=False)
    if _has_pending_work(found):
        return None
    is_sleeping = any(each.HasField("timer_started_event_attributes") for each in recent)
    return Standstill(state, newest_first[0].event_time.ToNanoseconds() / 1e9, is_sleeping=is_sleeping)


def _since_last_task(newest_first: Sequence[HistoryEvent]) -> list[HistoryEvent]:
    return list(
        takewhile(lambda each: not each.HasField("workflow_task_completed_event_attributes"), newest_first)
    )


def _first_failure(
    found: DescribeWorkflowExecutionResponse, newest_first: Sequence[HistoryEvent], causes: Collection[int]
) -> HistoryEvent | None:
    """The oldest event in which a task failed by one of `causes`, or began to time out for no known cause."""
    has_cause = any(each.workflow_task_failed_event_attributes.cause in _CODE_FAULTS for each in newest_first)
    keeps_timing_out = not has_cause and found.pending_workflow_task.attempt > MAX_TASK_TIMEOUTS
    for event in reversed(newest_first):
        timeout = event.workflow_task_timed_out_event_attributes.timeout_type
        if event.workflow_task_failed_event_attributes.cause in causes or (
            keeps_timing_out and timeout == TimeoutType.TIMEOUT_TYPE_START_TO_CLOSE
        ):
            return event
    return None


def _has_pending_work(found: DescribeWorkflowExecutionResponse) -> bool:
    return bool(found.HasField("pending_workflow_task") or found.pending_activities or found.pending_children)
