"""What a replica last saw of each running turn, so that an append need not read it first.

An entry may be out of date. A write checks it in the same statement, and is tried again after a read.
"""

from dataclasses import dataclass

from retinue.api.sessions.v1.journal_pb2 import TrustClass
from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.root_rows import AnyRow

MAX_TURNS, MAX_ROOT_BYTES = 5000, 4096


@dataclass(frozen=True)
class RunningTurn:
    root: Session
    step: int
    attempt: int
    replied_step: int
    trust: TrustClass.ValueType

    @classmethod
    def of(cls, root: Session, row: AnyRow) -> "RunningTurn":
        return cls(root, row.step, row.attempt, row.replied_step, row.trust)


class RunningTurns:
    def __init__(self) -> None:
        self._turns: dict[tuple[str, str], RunningTurn] = {}

    def put(self, tenant: str, turn: RunningTurn) -> None:
        if turn.root.ByteSize() <= MAX_ROOT_BYTES:
            self._turns[tenant, turn.root.id] = turn
        if len(self._turns) > MAX_TURNS:
            del self._turns[next(iter(self._turns))]

    def take(self, tenant: str, session: str) -> RunningTurn | None:
        """Removes the entry, since a write changes its root."""
        return self._turns.pop((tenant, session), None)

    def committed(self, journal: Journal) -> None:
        if journal.new_rows:
            self.take(journal.tenant, journal.root.id)
