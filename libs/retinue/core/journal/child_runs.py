"""The progress of a turn's subagents or graph nodes, computed from the parent's journal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from retinue.api.common.v1.parts_pb2 import Usage
from retinue.api.sessions.v1.journal_pb2 import TURN_STATUS_CANCELLED, TURN_STATUS_COMPLETED, Child, Record
from retinue.core.journal.records import ends_wait, kind_of

Ending = Literal["finished", "failed", "cancelled"]
_ENDINGS: dict[int, Ending] = {TURN_STATUS_COMPLETED: "finished", TURN_STATUS_CANCELLED: "cancelled"}


@dataclass
class ChildRun:
    child: Child
    waits: list[Record] = field(default_factory=list)
    """Its open approvals and questions, and those of its own children."""
    ending: Ending | None = None
    output: str = ""

    @property
    def state(self) -> Literal["running", "waiting"] | Ending:
        return self.ending or ("waiting" if self.waits else "running")


def label_of(child: Child) -> str:
    return (child.node or child.agent) + (f" (visit {child.visit})" if child.visit > 1 else "")


class ChildRuns:
    """The latest turn's child runs, in the order in which they started."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._by_call: dict[tuple[int, int], ChildRun] = {}
        self.done_node = ""
        """The `done` node that a graph has reached."""
        for record in records:
            self.fold(record)

    def __iter__(self) -> Iterator[ChildRun]:
        return iter(self._by_call.values())

    def fold(self, record: Record) -> Usage:
        """Apply a record. If it ends a child, return that child's usage, including its descendants'."""
        kind, call = kind_of(record), (record.step, record.position)
        if kind == "turn_started":
            self._by_call.clear()
            self.done_node = ""
        elif kind == "assistant_message":
            self.done_node = record.assistant_message.done_node
        elif kind == "child_started":
            self._by_call.setdefault(call, ChildRun(record.child))
        elif child_run := self._by_call.get(call):
            child_run.waits = [each for each in child_run.waits if not ends_wait(record, each)]
            if kind in ("approval_asked", "question_asked"):
                child_run.waits.append(record)
            elif kind == "tool_result":
                child_run.output = record.tool_result.output.value
                child_run.ending = child_run.ending or "failed"
            elif kind == "child_ended" and record.child == child_run.child:
                child_run.ending = _ENDINGS.get(record.child_ended.status, "failed")
                return record.child_ended.usage
        return Usage()

    def by_node(self) -> dict[str, ChildRun]:
        """The latest visit to each graph node."""
        return {child_run.child.node: child_run for child_run in self if child_run.child.node}
