"""Puts the worker together."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio.worker import Worker

from retinue.clients.peers import Peers
from retinue.runtime.background import Background
from retinue.runtime.host import Host
from retinue.worker.activities.assembly import Assembly
from retinue.worker.activities.bookends import Bookends
from retinue.worker.activities.journals import Journals
from retinue.worker.activities.model_calls import ModelCalls
from retinue.worker.activities.models import Models
from retinue.worker.activities.purging import Purging
from retinue.worker.activities.reductions import Reducer
from retinue.worker.activities.registration import HEARTBEAT_SECONDS, implement
from retinue.worker.activities.summariser import Summariser
from retinue.worker.activities.tool_runs import ToolRuns
from retinue.worker.domain import signatures as do
from retinue.worker.workflows.registry import RUNNER, WORKFLOWS

EVICT_SECONDS = 1


async def install(host: Host) -> None:
    settings = host.settings
    models, background = host.own(Models(settings)), host.own(Background())
    # This imports the default model's SDK, which the first turn would otherwise wait for.
    background.start(models.get(models.default()))
    worker = Worker(
        await host.temporal(),
        task_queue=settings.temporal.task_queue,
        workflows=WORKFLOWS,
        workflow_runner=RUNNER,
        activities=_activities(host, models, background),
        max_concurrent_activities=settings.worker.max_activities,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        # How long a task waits for the worker that has its workflow in memory, which may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=settings.server.drain_seconds),
    )
    host.own_caller(_Running(worker, host))


def _activities(host: Host, models: Models, background: Background) -> list[Callable[..., Any]]:
    peers = Peers(host, "worker")
    journals, assembly = Journals(peers, host.settings), Assembly(host.settings.context, models)
    background.repeat(journals.evict, EVICT_SECONDS)
    bookends = Bookends(peers, journals, models, host.settings)
    reducer = Reducer(journals, assembly, Summariser(models, assembly))
    return [
        implement(do.BEGIN_TURN, bookends.begin),
        implement(do.CALL_MODEL, ModelCalls(journals, models, assembly).call),
        implement(do.RUN_TOOL, ToolRuns(journals).run),
        implement(do.REDUCE, reducer.reduce),
        implement(do.LAST_RESORT, reducer.last_resort),
        implement(do.END_TURN, bookends.end),
        implement(do.PURGE, Purging(peers, journals).purge),
    ]


class _Running:
    def __init__(self, worker: Worker, host: Host) -> None:
        self._worker, self._task = worker, asyncio.create_task(worker.run())
        self._task.add_done_callback(lambda _: host.stopping.set())

    async def aclose(self) -> None:
        if not self._task.done():
            await self._worker.shutdown()
        await self._task
