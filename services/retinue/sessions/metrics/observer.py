"""The metrics of turns, taken from the records that are committed and from the table of running turns."""

import time
from functools import partial

from retinue.api.sessions.v1.journal_pb2 import Record, Reduction, TurnStatus
from retinue.core import outages
from retinue.core.enums import word
from retinue.core.journal.records import kind_of
from retinue.core.journal.results import OUTCOME_UNKNOWN
from retinue.runtime.background import Background
from retinue.runtime.telemetry import metrics
from retinue.runtime.temporal.stalls import FAILING_WORKFLOW
from retinue.sessions.dispatch.inspector import Inspector
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.store import Journals
from retinue.sessions.metrics import store as metrics_store

STARTED = metrics.Counter("retinue.turns.started", "Turns that were claimed")
ENDED = metrics.Counter("retinue.turns.ended", "Turns that ended, by status and reason")
TURN_TIME = metrics.Durations("retinue.turn.duration", "Time from a turn's claim to its end, waits included")
TOOL_RESULTS = metrics.Counter("retinue.tool.results", "Tool calls, by `ok`, `error` or `unknown`")
REDUCTIONS = metrics.Counter("retinue.context.reductions", "Compactions and overflow tiers that were applied")
DEGRADED = metrics.Counter("retinue.recall.degraded", "Turns that went without some or all of memory")
GAUGES = {
    "running": ("retinue.turns.running", "Turns that have not ended", ""),
    "waiting": ("retinue.turns.waiting", "Running turns that wait for a person or a caller", ""),
    "queued": ("retinue.messages.queued", "Messages that wait behind a running turn", ""),
    "queue_age": ("retinue.queue.age", "The longest that a turn has now waited for a worker", "s"),
    "silence": (
        "retinue.turn.silence",
        "The longest that a turn which waits for nobody has not progressed",
        "s",
    ),
}
GAUGE_REFRESH_SECONDS = 5


def observe(journals: Journals, inspector: Inspector, background: Background) -> None:
    if not metrics.meter:
        return
    observer = _Observer(journals, inspector, background)
    journals.after_commit.append(observer.committed)
    background.repeat(observer.read_gauges, GAUGE_REFRESH_SECONDS)
    for column, (name, description, unit) in GAUGES.items():
        metrics.gauge(name, description, partial(observer.latest, column), unit)
    background.repeat(observer.probe_roles, GAUGE_REFRESH_SECONDS)
    metrics.gauge_by(
        "role", "retinue.role.reachable", "Whether sessions can reach a role", lambda: observer.reachable
    )
    metrics.gauge_by(
        "role", "retinue.turns.blocked", "Turns that wait for something that is down", observer.blocked
    )
    metrics.gauge(
        "retinue.workflows.failing", "Workflows that cannot replay, or whose code fails", observer.failing
    )
    # Start these at 0, since Prometheus sees no increase in a series whose first sample is 1.
    TOOL_RESULTS.add(0, outcome="unknown")
    DEGRADED.add(0)


class _Observer:
    def __init__(self, journals: Journals, inspector: Inspector, background: Background) -> None:
        self._database, self._background = journals.database, background
        self._gauges, self._read_time = dict[str, float](), 0.0
        self._inspector, self.reachable = inspector, dict[str, bool]()

    async def probe_roles(self) -> None:
        self.reachable = await self._inspector.reachable_roles()

    def blocked(self) -> dict[str, float]:
        return {each: count for each in outages.COMPONENTS if (count := self.latest(each)) is not None}

    def failing(self) -> float:
        return (self.latest(FAILING_WORKFLOW) or 0) + self._inspector.failing_others

    async def read_gauges(self) -> None:
        self._gauges, self._read_time = await metrics_store.read_gauges(self._database), time.monotonic()

    def latest(self, column: str) -> float | None:
        is_recent = time.monotonic() - self._read_time < 6 * GAUGE_REFRESH_SECONDS
        return self._gauges.get(column) if is_recent else None

    def committed(self, journal: Journal) -> None:
        if journal.root.HasField("scratch"):
            return
        for row in journal.new_rows:
            record = Record.FromString(row["body"])
            _count(record)
            if record.HasField("turn_ended"):
                self._background.start(self._record_duration(journal.tenant, journal.root.id, record))

    async def _record_duration(self, tenant: str, session: str, end: Record) -> None:
        if start := await metrics_store.turn_started_record(self._database, tenant, session, end.turn):
            seconds = (end.time.ToNanoseconds() - start.time.ToNanoseconds()) / 1e9
            TURN_TIME.add(seconds, status=word(TurnStatus, end.turn_ended.status))


def _count(record: Record) -> None:
    match kind_of(record):
        case "turn_started":
            STARTED.add()
        case "turn_ended":
            ENDED.add(status=word(TurnStatus, record.turn_ended.status), reason=record.turn_ended.reason)
        case "tool_result" if record.tool_result.reason == OUTCOME_UNKNOWN:
            TOOL_RESULTS.add(outcome="unknown")
        case "tool_result":
            TOOL_RESULTS.add(outcome="error" if record.tool_result.is_error else "ok")
        case "context_reduced":
            REDUCTIONS.add(tier=word(Reduction, record.context_reduced.reduction))
        case "memory_recalled" if record.memory_recalled.degraded:
            DEGRADED.add()
