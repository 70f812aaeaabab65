import pytest
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse

from retinue.runtime.temporal.stalls import Stall, Standstill, has_failing_task, stall_of, standstill_of

NOW = 1000


def activity(state, age=0, failure=""):
    pending = {
        "state": f"PENDING_ACTIVITY_STATE_{state}",
        "scheduled_time": {"seconds": NOW - age},
        "last_failure": {"application_failure_info": {"type": failure}},
    }
    return {"pending_activities": [pending]}


def task(state, age, attempt=1):
    pending = {"state": f"PENDING_WORKFLOW_TASK_STATE_{state}", "scheduled_time": {"seconds": NOW - age}}
    return {"pending_workflow_task": pending | {"attempt": attempt}}


@pytest.mark.parametrize(
    ("described", "stall"),
    [
        ({}, Stall()),
        (task("SCHEDULED", 1), Stall()),
        (task("SCHEDULED", 60), Stall("worker")),
        (task("STARTED", 60), Stall()),
        (activity("STARTED", 600), Stall()),
        (activity("SCHEDULED", 1, "CONTENT_UNAVAILABLE"), Stall("content")),
        (activity("SCHEDULED", 1, "DISK_FULL"), Stall("disk")),
        (activity("SCHEDULED", 1, "MODEL_UNAVAILABLE"), Stall()),
        (activity("SCHEDULED", 60, "CONTENT_UNAVAILABLE"), Stall("worker")),
        (activity("STARTED", 60, "CONTENT_UNAVAILABLE"), Stall("content", is_retrying=True)),
    ],
)
def test_what_holds_a_workflow_up(described, stall):
    assert stall_of(DescribeWorkflowExecutionResponse(**described), NOW) == stall


def event(kind, seconds, **attributes):
    return HistoryEvent(event_time={"seconds": seconds}, **{f"{kind}_event_attributes": attributes})


COMPLETED = event("workflow_task_completed", 2)
CANNOT_REPLAY = {"cause": "WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR"}
CODE_FAILS = {"cause": "WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE"}
TIMED_OUT = event("workflow_task_timed_out", 5, timeout_type="TIMEOUT_TYPE_START_TO_CLOSE")
UNCLAIMED = event("workflow_task_timed_out", 4, timeout_type="TIMEOUT_TYPE_SCHEDULE_TO_START")


def test_only_a_fault_of_the_code_since_the_last_completed_task_is_a_failing_workflow():
    failed, other = (
        HistoryEvent(workflow_task_failed_event_attributes={"cause": f"WORKFLOW_TASK_FAILED_CAUSE_{cause}"})
        for cause in ("NON_DETERMINISTIC_ERROR", "UNHANDLED_COMMAND")
    )
    completed = HistoryEvent(workflow_task_completed_event_attributes={})
    second, fourth = (DescribeWorkflowExecutionResponse(**task("STARTED", 1, each)) for each in (2, 4))
    assert has_failing_task(second, [TIMED_OUT, failed, completed])
    assert not has_failing_task(second, [TIMED_OUT, other, completed, failed])
    assert has_failing_task(fourth, [TIMED_OUT, completed])


@pytest.mark.parametrize(
    ("described", "newest_first", "standstill"),
    [
        ({}, [COMPLETED, event("timer_started", 1)], Standstill("running", 2)),
        ({}, [event("timer_started", 3), COMPLETED], Standstill("running", 3, is_sleeping=True)),
        (activity("STARTED"), [COMPLETED], None),
        ({"pending_children": [{}]}, [COMPLETED], None),
        (task("STARTED", 1), [COMPLETED, event("workflow_task_failed", 1, **CANNOT_REPLAY)], None),
        (
            task("STARTED", 1),
            [*(event("workflow_task_failed", each, **CANNOT_REPLAY) for each in (4, 3)), COMPLETED],
            Standstill("running", 3, can_replay=False),
        ),
        (task("SCHEDULED", 600, attempt=3), [TIMED_OUT, COMPLETED], None),
        (
            task("STARTED", 1, attempt=4),
            [TIMED_OUT, UNCLAIMED, COMPLETED],
            Standstill("running", 5, can_replay=False),
        ),
        (
            task("STARTED", 1, attempt=4),
            [TIMED_OUT, event("workflow_task_failed", 3, **CODE_FAILS), COMPLETED],
            None,
        ),
    ],
)
def test_since_when_a_workflow_stands_still(described, newest_first, standstill):
    assert (
        standstill_of(DescribeWorkflowExecutionResponse(**described), newest_first, "running") == standstill
    )
