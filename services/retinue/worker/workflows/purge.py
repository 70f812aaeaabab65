"""Purging a session: every service seals it before any erases it."""

from temporalio import workflow

from retinue.core import workflows as names
from retinue.core.workflows import SessionRef
from retinue.worker.domain.signatures import PURGE, Purge
from retinue.worker.workflows.calls import at_length


@workflow.defn(name=names.PURGE)
class PurgeSession:
    @workflow.run
    async def run(self, ref: SessionRef) -> None:
        for phase in ("seal", "erase"):
            await at_length(PURGE, Purge(ref, phase), phase)
