"""Puts the worker together."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.worker import FixedSizeSlotSupplier, PollerBehaviorSimpleMaximum, Worker, WorkerTuner

from retinue.clients.peers import Peers
from retinue.runtime.background import Background
from retinue.runtime.host import Host
from retinue.worker.activities.access import review_access
from retinue.worker.activities.assembly import Assembly
from retinue.worker.activities.bookends import Bookends
from retinue.worker.activities.efficiency.steps import Forethought
from retinue.worker.activities.journals import Journals
from retinue.worker.activities.memory_jobs import MemoryJobs
from retinue.worker.activities.meter import Meter
from retinue.worker.activities.model_calls import ModelCalls
from retinue.worker.activities.models import Models
from retinue.worker.activities.notes import Notes
from retinue.worker.activities.planning import plan_step
from retinue.worker.activities.purging import Purging
from retinue.worker.activities.reductions import Reducer
from retinue.worker.activities.registration import HEARTBEAT_SECONDS, implement
from retinue.worker.activities.remembering import Remembering
from retinue.worker.activities.snapshots import Snapshots
from retinue.worker.activities.summariser import Summariser
from retinue.worker.activities.tool_runs import ToolRuns
from retinue.worker.domain import signatures as do
from retinue.worker.pacing import POLLS, PacedSlots, Pulse
from retinue.worker.workflows.enrichment import notes_queue
from retinue.worker.workflows.registry import RUNNER, WORKFLOWS

EVICT_SECONDS = 1
# A burst is taken before the event loop feels it, and each task has only 4 s.
WORKFLOW_TASKS = 24


async def install(host: Host) -> None:
    settings = host.settings
    peers = Peers(host, "worker")
    meter = Meter(peers, host.own(Background()))
    models, background = host.own(Models(settings, meter)), host.own(Background())
    # This imports the default model's SDK, which the first turn would otherwise wait for.
    background.start(models.get(models.default()))
    queue, pulse = settings.temporal.task_queue, Pulse()
    background.start(pulse.run())
    worker = partial(
        Worker,
        await host.temporal(),
        workflow_task_poller_behavior=PollerBehaviorSimpleMaximum(POLLS),
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(POLLS),
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        graceful_shutdown_timeout=timedelta(seconds=settings.server.drain_seconds),
    )
    turns = worker(
        task_queue=queue,
        workflows=WORKFLOWS,
        workflow_runner=RUNNER,
        # More threads would only take turns from the event loop at the interpreter's lock.
        workflow_task_executor=ThreadPoolExecutor(2),
        activities=_activities(host, peers, models, background),
        tuner=_tuner(settings.worker.max_activities, pulse),
        # How long a task waits for the worker that has its workflow in memory, which may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    )
    notes = worker(
        task_queue=notes_queue(queue),
        activities=[implement(do.WRITE_NOTE, Notes(settings.commits, peers, models).write)],
        tuner=_tuner(settings.commits.concurrent_notes, pulse),
    )
    host.own_caller(_Running([turns, notes], host))


def _tuner(activities: int, pulse: Pulse) -> WorkerTuner:
    slots = PacedSlots(activities, pulse)
    return WorkerTuner.create_composite(
        # Workflow tasks bring local activities, which would keep the others waiting until they time out.
        workflow_supplier=PacedSlots(WORKFLOW_TASKS, pulse, gives_way=slots.is_behind),
        activity_supplier=slots,
        # A local activity belongs to a workflow task that has been taken already.
        local_activity_supplier=FixedSizeSlotSupplier(activities),
        nexus_supplier=FixedSizeSlotSupplier(1),
    )


def _activities(host: Host, peers: Peers, models: Models, background: Background) -> list[Callable[..., Any]]:
    journals, assembly = Journals(peers, host.settings), Assembly(host.settings, models)
    background.repeat(journals.evict, EVICT_SECONDS)
    snapshots = Snapshots(peers, journals, models, host.settings)
    bookends = Bookends(peers, journals, snapshots, models, host.settings)
    reducer = Reducer(journals, assembly, Summariser(models, assembly))
    remembering = Remembering(host.settings.memory, peers, models)
    ahead = Forethought(host.settings.efficiency, models)
    jobs = MemoryJobs(host.settings.memory, peers, models)
    return [
        implement(do.BEGIN_TURN, bookends.begin),
        implement(do.CALL_MODEL, ModelCalls(journals, models, assembly, ahead).call),
        implement(do.PLAN_STEP, partial(plan_step, journals)),
        implement(do.RUN_TOOL, ToolRuns(journals, snapshots, host.settings.execution.output_characters).run),
        implement(do.REDUCE, reducer.reduce),
        implement(do.LAST_RESORT, reducer.last_resort),
        implement(do.END_TURN, bookends.end),
        implement(do.REVIEW_ACCESS, partial(review_access, peers)),
        implement(do.KEEP_TURN, remembering.keep),
        implement(do.READ_ANSWER, remembering.read_answer),
        implement(do.DISTIL, remembering.distil),
        implement(do.BACKFILL_BATCH, jobs.backfill),
        implement(do.REEMBED_BATCH, jobs.reembed),
        implement(do.PURGE, Purging(peers, journals).purge),
    ]


class _Running:
    def __init__(self, workers: list[Worker], host: Host) -> None:
        self._tasks = {worker: asyncio.create_task(worker.run()) for worker in workers}
        for task in self._tasks.values():
            task.add_done_callback(lambda _: host.stopping.set())

    async def aclose(self) -> None:
        await asyncio.gather(*(worker.shutdown() for worker, task in self._tasks.items() if not task.done()))
        await asyncio.gather(*self._tasks.values())
