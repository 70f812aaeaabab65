"""A running turn: its snapshot, its steps, its records and its end."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Integer, bindparam, case, delete, func, select, update

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record, TrustClass, TurnEnded
from retinue.core.errors import Aborted
from retinue.runtime.statements import Statement
from retinue.sessions.domain import endings
from retinue.sessions.domain.keys import key_of
from retinue.sessions.store import inbox, plans, waits
from retinue.sessions.store.journals import AnyRow, Journal
from retinue.sessions.store.tables import OWN, turns

_step, _own = bindparam("step", type_=Integer), update(turns).filter_by(**OWN)
_DESCRIBE = Statement(select(turns).filter_by(**OWN))
_BEGIN = Statement(
    _own.values(snapshot=func.coalesce(turns.c.snapshot, bindparam("proposed"))).returning(turns.c.snapshot)
)
_BEGIN_STEP = Statement(
    _own.filter_by(cancel_reason="")
    .where(turns.c.replied_step < _step)
    .values(step=_step, attempt=case((turns.c.step == _step, turns.c.attempt + 1), else_=1))
    .returning(turns.c.attempt)
)
_REPLIED = Statement(_own.values(replied_step=turns.c.step))
_END = Statement(delete(turns).filter_by(**OWN).returning(turns.c.first_seq, turns.c.trust))


async def describe(journal: Journal) -> AnyRow:
    row: AnyRow = await _DESCRIBE.first(journal.tx, **journal.key)
    return row


async def sender_of(journal: Journal) -> Provenance:
    return Provenance.FromString((await describe(journal)).sender)


async def begin(journal: Journal, snapshot: pb.TurnSnapshot) -> pb.TurnSnapshot:
    row = await _BEGIN.first(journal.tx, **journal.key, proposed=snapshot.SerializeToString())
    return pb.TurnSnapshot.FromString(row.snapshot)


async def begin_step(journal: Journal, step: int) -> pb.BeginStepResponse:
    # A turn's first call is always made, since its message was accepted.
    if step > 1 and await plans.is_out_of_tokens(journal) and (await describe(journal)).replied_step < step:
        return pb.BeginStepResponse(head_seq=journal.root.head_seq, out_of_tokens=True)
    begun = await _BEGIN_STEP.first(journal.tx, **journal.key, step=step)
    if begun is None:
        cancel_reason = (await describe(journal)).cancel_reason
        return pb.BeginStepResponse(head_seq=journal.root.head_seq, cancel_reason=cancel_reason)
    await inbox.take_steering(journal, step)
    return pb.BeginStepResponse(attempt=begun.attempt, head_seq=journal.root.head_seq)


async def append(journal: Journal, given: Sequence[Record]) -> list[Record]:
    """Those of `given` that were new."""
    for record in given:
        record.turn = journal.root.active_turn
    by_key = {key_of(record): record for record in given}
    taken = await journal.keyed(list(by_key))
    new = [record for key, record in by_key.items() if key not in taken]
    trust = await _admit(journal, new)
    for record in new:
        record.provenance.trust = record.provenance.trust or trust
        journal.append(record)
        await waits.open_for(journal, record)
    return new


async def records_of(journal: Journal) -> list[Record]:
    return await journal.since((await describe(journal)).first_seq)


async def end(journal: Journal, ended: TurnEnded, known: Mapping[int, ToolResult]) -> None:
    turn = await _END.first(journal.tx, **journal.key)
    records = await journal.since(turn.first_seq)
    await waits.close_all(journal, records)
    for record in endings.closing_records(journal.root.active_turn, records, ended, known):
        record.provenance.trust = turn.trust
        journal.append(record)
    await inbox.start_next(journal)


async def _admit(journal: Journal, new: Sequence[Record]) -> TrustClass.ValueType:
    """Refuse what an attempt writes after a later one has begun. Returns the turn's trust class."""
    turn = await describe(journal)
    for record in new:
        for stamped in {"assistant_message", "context_reduced"} & {record.WhichOneof("kind")}:
            is_latest = (record.step, getattr(record, stamped).attempt) == (turn.step, turn.attempt)
            if not is_latest or turn.replied_step >= record.step:
                raise Aborted("a later attempt at this model call has begun", "STALE_ATTEMPT")
    if any(record.HasField("assistant_message") for record in new):
        await _REPLIED.run(journal.tx, **journal.key)
    trust: TrustClass.ValueType = turn.trust
    return trust
