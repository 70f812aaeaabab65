"""Starts the workflows that work through all of a store: re-embedding, and backfilling relations."""

import asyncio
from typing import Any

from retinue.core import jobs as names
from retinue.core.errors import Unavailable
from retinue.memory.store.vectors import Vectors
from retinue.runtime.host import Host

START_SECONDS = 10


class Jobs:
    def __init__(self, host: Host, vectors: Vectors) -> None:
        self._host, self._vectors = host, vectors

    async def reembed_if_due(self) -> None:
        if await self._vectors.any_outdated():
            await self._start(names.REEMBED, names.REEMBED)

    async def backfill(self, tenant: str) -> str:
        workflow_id = f"{names.BACKFILL}/{tenant}"
        await self._start(names.BACKFILL, workflow_id, names.Backfill(tenant))
        return workflow_id

    async def _start(self, workflow: str, workflow_id: str, *arguments: Any) -> None:
        # Memory that is used alone never gets here, and needs no Temporal.
        from temporalio.common import WorkflowIDConflictPolicy
        from temporalio.service import RPCError

        config = self._host.settings.temporal
        try:
            async with asyncio.timeout(START_SECONDS):
                await (await self._host.temporal()).start_workflow(
                    workflow,
                    args=arguments,
                    id=workflow_id,
                    task_queue=config.task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                )
        except (TimeoutError, RPCError):
            message = f"cannot start {workflow_id}: Temporal does not answer at {config.address}"
            raise Unavailable(message, "TEMPORAL_UNAVAILABLE") from None
