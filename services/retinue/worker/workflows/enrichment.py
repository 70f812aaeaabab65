"""Enriching a commit: its note, with a model's summary if one can be had."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from retinue.core import workflows as names
from retinue.core.workflows import CommitRef
from retinue.worker.domain.signatures import WRITE_NOTE, WriteNote
from retinue.worker.workflows.calls import HEARTBEAT_TIMEOUT

TRY = timedelta(seconds=30)
RETRIES = 2


def notes_queue(task_queue: str) -> str:
    """Notes have a queue of their own, so that however many wait, they take no slot from a turn."""
    return f"{task_queue}-notes"


@workflow.defn(name=names.ENRICH)
class Enrichment:
    @workflow.run
    async def run(self, ref: CommitRef) -> str:
        try:
            return await _write(WriteNote(ref, with_model=True), "note", 1 + RETRIES)
        except ActivityError:
            return await _write(WriteNote(ref, with_model=False), "note without a model", 0)


async def _write(task: WriteNote, summary: str, tries: int) -> str:
    """With 0 `tries`, an outage is waited out."""
    outcome: str = await workflow.execute_activity(
        WRITE_NOTE.name,
        task,
        result_type=WRITE_NOTE.result,
        task_queue=notes_queue(workflow.info().task_queue),
        start_to_close_timeout=TRY,
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=RetryPolicy(maximum_attempts=tries, maximum_interval=timedelta(seconds=10)),
        summary=summary,
    )
    return outcome
