"""A running turn: its snapshot, its steps, its records and its end."""

from collections.abc import Mapping, Sequence

from sqlalchemy import case, delete, func, select, update

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record, TrustClass, TurnEnded
from retinue.core.errors import Aborted
from retinue.sessions.domain import endings
from retinue.sessions.domain.keys import key_of
from retinue.sessions.store import inbox, plans, waits
from retinue.sessions.store.journals import AnyRow, Journal
from retinue.sessions.store.tables import turns


async def describe(journal: Journal) -> AnyRow:
    return (await journal.tx.execute(select(turns).filter_by(**journal.key))).one()


async def sender_of(journal: Journal) -> Provenance:
    return Provenance.FromString((await describe(journal)).sender)


async def begin(journal: Journal, snapshot: pb.TurnSnapshot) -> pb.TurnSnapshot:
    first = func.coalesce(turns.c.snapshot, snapshot.SerializeToString())
    change = update(turns).filter_by(**journal.key).values(snapshot=first).returning(turns.c.snapshot)
    return pb.TurnSnapshot.FromString((await journal.tx.execute(change)).scalar_one())


async def begin_step(journal: Journal, step: int) -> pb.BeginStepResponse:
    # A turn's first call is always made, since its message was accepted.
    if step > 1 and await plans.is_out_of_tokens(journal) and (await describe(journal)).replied_step < step:
        return pb.BeginStepResponse(head_seq=journal.root.head_seq, out_of_tokens=True)
    change = update(turns).filter_by(**journal.key, cancel_reason="").where(turns.c.replied_step < step)
    change = change.values(step=step, attempt=case((turns.c.step == step, turns.c.attempt + 1), else_=1))
    attempt = await journal.tx.scalar(change.returning(turns.c.attempt))
    if attempt is None:
        cancel_reason = (await describe(journal)).cancel_reason
        return pb.BeginStepResponse(head_seq=journal.root.head_seq, cancel_reason=cancel_reason)
    await inbox.take_steering(journal, step)
    return pb.BeginStepResponse(attempt=attempt, head_seq=journal.root.head_seq)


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
    gone = delete(turns).filter_by(**journal.key).returning(turns.c.first_seq, turns.c.trust)
    turn = (await journal.tx.execute(gone)).one()
    records = await journal.since(turn.first_seq)
    await waits.close_all(journal, records)
    for record in endings.closing_records(journal.root.active_turn, records, ended, known):
        record.provenance.trust = turn.trust
        journal.append(record)
    await inbox.start_next(journal)


async def _admit(journal: Journal, new: Sequence[Record]) -> TrustClass.ValueType:
    """Refuse what an attempt writes after a later one has begun. Returns the turn's trust class."""
    change = update(turns).filter_by(**journal.key).values(step=turns.c.step)
    for record in new:
        for stamped in {"assistant_message", "context_reduced"} & {record.WhichOneof("kind")}:
            change = change.filter_by(step=record.step, attempt=getattr(record, stamped).attempt)
            change = change.where(turns.c.replied_step < record.step)
        if record.HasField("assistant_message"):
            change = change.values(replied_step=record.step)
    trust: TrustClass.ValueType | None = await journal.tx.scalar(change.returning(turns.c.trust))
    if trust is None:
        raise Aborted("a later attempt at this model call has begun", "STALE_ATTEMPT")
    return trust
