"""Which of a child session's records also appear in its parent's journal."""

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Child, Record, WaitOver
from retinue.core.journal.records import kind_of
from retinue.core.journal.wait_kinds import WAIT_KINDS


def forwarded_record(root: pb.Session, record: Record) -> Record | None:
    """The record for the parent's journal, or None if the parent does not show this kind."""
    kind, shown = kind_of(record), Record(provenance=record.provenance)
    if kind in (*WAIT_KINDS, "approval_answered", "wait_over"):
        getattr(shown, kind).CopyFrom(getattr(record, kind))
    elif kind == "turn_started":
        shown.child_started.CopyFrom(record.turn_started)
    elif kind == "turn_ended":
        shown.child_ended.CopyFrom(record.turn_ended)
        shown.child_ended.ClearField("answer")
    else:
        return None
    errand = root.errand
    shown.turn, shown.step, shown.position = errand.turn, errand.step, errand.position
    own = Child(session=root.id, agent=root.agent, node=errand.node, visit=errand.visit)
    shown.child.CopyFrom(record.child if record.HasField("child") else own)
    return shown


def wait_over_record(wait_id: str, cause: Record) -> Record:
    return Record(provenance=cause.provenance, wait_over=WaitOver(id=wait_id))
