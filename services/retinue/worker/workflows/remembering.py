"""Remembering a turn, and the two jobs that work through all that is remembered."""

import contextlib
from dataclasses import replace

from temporalio import workflow
from temporalio.exceptions import ActivityError

from retinue.core import workflows as names
from retinue.core.workflows import Backfill, TurnRef
from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import ToRemember
from retinue.worker.workflows.calls import at_leisure

MODEL_TRIES, BACKFILL_TRIES = 3, 10
BATCHES_A_RUN = 100


@workflow.defn(name=names.REMEMBER)
class Remember:
    @workflow.run
    async def run(self, turn: ToRemember) -> int:
        ref = TurnRef(turn.tenant, turn.session, turn.turn)
        kept = turn.kept or await at_leisure(do.KEEP_TURN, ref, "keep the messages")
        if kept.may_answer:
            # Unanswered, the question is asked again.
            with contextlib.suppress(ActivityError):
                await at_leisure(do.READ_ANSWER, ref, "read the answer to a conflict", MODEL_TRIES)
        return await at_leisure(do.DISTIL, ref, "distil", MODEL_TRIES) if kept.worth_distilling else 0


@workflow.defn(name=names.BACKFILL)
class BackfillRelations:
    @workflow.run
    async def run(self, task: Backfill) -> None:
        if checkpoint := await at_leisure(do.BACKFILL_BATCH, task, "read a batch", BACKFILL_TRIES):
            workflow.continue_as_new(replace(task, page_token=checkpoint))


@workflow.defn(name=names.REEMBED)
class Reembed:
    @workflow.run
    async def run(self, model: str) -> None:
        for _ in range(BATCHES_A_RUN):
            if not await at_leisure(do.REEMBED_BATCH, model, "embed a batch"):
                return
        workflow.continue_as_new(model)
