"""How much of its `wall_seconds` a turn has left, judged from its journal."""

from collections.abc import Sequence

from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.turns_pb2 import DescribeTurnResponse
from retinue.core.journal.records import kind_of
from retinue.core.journal.wait_kinds import APPROVAL, QUESTION


def limit_of(turn: DescribeTurnResponse, installation_seconds: float) -> float:
    """0 means no limit."""
    if turn.HasField("snapshot"):
        return turn.snapshot.agent.limits.wall_seconds
    layers = (turn.agent.limits, turn.options.limits, turn.parent.agent.limits)
    return min(filter(None, (installation_seconds, *(each.wall_seconds for each in layers))), default=0)


def seconds_charged(records: Sequence[Record], now: float) -> float:
    """The time since the first of a turn's records, without the time in which it waited for a person."""
    waits: dict[str, Record] = {}
    charged, since = 0.0, _time_of(records[0])
    for record in records:
        if not waits:
            charged += _time_of(record) - since
        since = _time_of(record)
        if (kind := kind_of(record)) in (APPROVAL, QUESTION):
            waits[getattr(record, kind).id] = record
        waits = {name: asked for name, asked in waits.items() if not _ends_wait(record, name, asked)}
    return charged + (0 if waits else now - since)


def _ends_wait(record: Record, name: str, asked: Record) -> bool:
    is_same_call = (record.step, record.position) == (asked.step, asked.position)
    is_result = record.HasField("tool_result") and is_same_call
    return is_result or name in (record.approval_answered.id, record.wait_over.id)


def _time_of(record: Record) -> float:
    return record.time.ToNanoseconds() / 1e9
