"""The row of a running turn: reading it, replacing its snapshot, and ending the turn."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.common.v1.parts_pb2 import ToolResult, Usage
from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record, StateChange, TurnEnded
from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.core import filters
from retinue.core.errors import NotFound
from retinue.core.journal.records import add_usage, calls_of
from retinue.core.journal.stops import PARENT_ENDED
from retinue.core.workflows import TurnRef
from retinue.runtime.database.connections import Database
from retinue.runtime.database.statements import Statement, given
from retinue.sessions.agents.catalog import split_reference
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.keys import key_of
from retinue.sessions.journal.root_rows import AnyRow, root_of, session_not_found
from retinue.sessions.journal.roots import active_agent, require_running
from retinue.sessions.journal.snapshots import turn_snapshot
from retinue.sessions.quotas import store as quota_store
from retinue.sessions.tables import SESSION_KEY, TURN_ROOT, roots, turns
from retinue.sessions.turns import cleanups, endings, inbox, outcomes
from retinue.sessions.waits import store as wait_store

# A limit may be too large for an interval. A turn that outlasts this is simply looked at again.
MAX_STOP_SECONDS = 86_400
ROOT_AND_TURN = (
    select(roots, turns.c.step, turns.c.attempt, turns.c.replied_step, turns.c.trust, turns.c.cancel_reason)
    .outerjoin(turns, TURN_ROOT)
    .where(roots.c.tenant == SESSION_KEY["tenant"], roots.c.id == SESSION_KEY["session"])
)
_READ = Statement(ROOT_AND_TURN)
_READ_ROW = Statement(select(turns).filter_by(**SESSION_KEY))
_ended = (
    delete(turns)
    .filter_by(**SESSION_KEY)
    .returning(*(each for each in turns.c if each.name not in ("snapshot", "options", "sender")))
    .cte()
)
_END = Statement(
    select(
        *_ended.c["first_seq", "first_agent", "trust", "side_usage", "cost", "unpriced_tokens"],
        inbox.HAS_WAITING,
    ).add_cte(outcomes.insert_from(_ended))
)
_ADD_COST = Statement(update(turns).filter_by(**SESSION_KEY, **given("turn")).values(quota_store.ADD_TO_TURN))


async def read_running(
    connection: AsyncConnection, tenant: str, key: pb.TurnKey, query: Statement = _READ, **values: object
) -> tuple[Session, AnyRow]:
    """A root and its running turn, without a lock. `query` may add columns to `ROOT_AND_TURN`."""
    row = await query.first(connection, tenant=tenant, session=key.session, **values)
    if row is None:
        raise session_not_found(key.session)
    root = root_of(row)
    require_running(root, key.turn)
    return root, row


async def read_row(journal: Journal) -> AnyRow:
    row: AnyRow = await _READ_ROW.first(journal.tx, **journal.key)
    return row


async def turn_sender(journal: Journal) -> Provenance:
    return Provenance.FromString((await read_row(journal)).sender)


async def replace_snapshot(journal: Journal, snapshot: pb.TurnSnapshot) -> None:
    change = dict(agent=active_agent(journal.root), snapshot=snapshot.SerializeToString())
    await journal.tx.execute(update(turns).filter_by(**journal.key).values(change))


async def turn_endings(journal: Journal, numbers: Sequence[int]) -> list[TurnEnded]:
    keys = [key_of(Record(turn=number, turn_ended=TurnEnded())) for number in numbers]
    found = await journal.records_by_key(keys)
    return [found[key].turn_ended for key in keys]


async def read_records(journal: Journal) -> list[Record]:
    return await journal.records_from((await read_row(journal)).first_seq)


async def end(
    journal: Journal,
    ended: TurnEnded,
    ledger_results: Mapping[int, ToolResult],
    totals: pb.TurnTotals | None = None,
) -> list[Record]:
    """Returns the records that end the turn. With `totals` that are up to date, its others are not read."""
    if ledger_results and filters.of_results(await turn_snapshot(journal.tx, **journal.key)):
        ledger_results = endings.withhold_unfiltered(ledger_results)
    turn = await _END.first(journal.tx, **journal.key, **outcomes.values_of(journal.root, ended))
    await _add_cost_to_parent(journal, turn)
    own, usage = [], Usage()
    if totals and totals.head_seq == journal.root.head_seq:
        usage = totals.usage
    else:
        own = await journal.records_from(turn.first_seq)
    await wait_store.close_all(journal, own)
    closing = endings.closing_records(journal.root.active_turn, own, ended, ledger_results)
    for used in (usage, Usage.FromString(turn.side_usage or b"")):
        add_usage(closing[-1].turn_ended.usage, used)
    if turn.first_agent:
        name, _ = split_reference(active_agent(journal.root))
        closing[-1].turn_ended.MergeFrom(TurnEnded(agent=name, revision=journal.root.agent_revision))
    for record in closing:
        record.provenance.trust = turn.trust
        journal.append(record)
    if turn.has_waiting:
        await inbox.start_next(journal)
    if journal.root.parent and not journal.root.active_turn:
        journal.append(Record(provenance=Provenance(trust=turn.trust), state_change=StateChange(closed=True)))
    return closing


async def _add_cost_to_parent(journal: Journal, turn: AnyRow) -> None:
    """A cost limit sums the rows of running turns, and this one's is gone."""
    if journal.root.parent and (turn.cost or turn.unpriced_tokens):
        with suppress(NotFound):
            parent = await journal.lock_parent()
            amounts = dict(more_cost=turn.cost, more_unpriced_tokens=turn.unpriced_tokens)
            await _ADD_COST.run(journal.tx, **parent.key, turn=journal.root.errand.turn, **amounts)


async def end_without_ledger(journal: Journal, ended: TurnEnded) -> None:
    """End the turn, and leave it to the outbox to stop its calls and have its changes committed."""
    own, snapshot = await read_records(journal), await turn_snapshot(journal.tx, **journal.key)
    has_called = any(calls_of(record.assistant_message.parts) for record in own)
    # After a restore, the ledger may know calls that the journal does not.
    if (has_called and not snapshot.without_execution) or ended.reason == endings.RESTORED.reason:
        await cleanups.enqueue(journal, cleanups.CLOSE_LEDGER, ended.reason)
    await end(journal, ended, endings.results_without_ledger(own, snapshot))


async def postpone_stop(database: Database, ref: TurnRef, claimed: datetime, seconds: float | None) -> None:
    """None means for ever. A time that a cancel or `begin` has set since the claim stays."""
    turn = update(turns).filter_by(tenant=ref.tenant, session=ref.session, turn=ref.turn, stop_time=claimed)
    async with database.connection() as connection:
        await connection.execute(
            turn.values(stop_time=None if seconds is None else func.now() + stop_interval(seconds))
        )


async def stop_children(database: Database, ref: TurnRef) -> None:
    """Have the running children of a running turn ended at the next sweep."""
    parent = turns.alias("parent_turn")
    is_running = exists().where(
        parent.c.tenant == ref.tenant, parent.c.session == ref.session, parent.c.turn == ref.turn
    )
    children = update(turns).filter_by(tenant=ref.tenant, parent=ref.session).where(is_running)
    async with database.connection() as connection:
        await connection.execute(children.values(cancel_reason=PARENT_ENDED, stop_time=func.now()))


def stop_interval(seconds: float) -> timedelta:
    return timedelta(seconds=min(seconds, MAX_STOP_SECONDS))


async def schedule_check(database: Database, tenant: str, session: str) -> None:
    """Make the sweeper check a session's turn at its next sweep."""
    async with database.connection() as connection:
        turn = update(turns).filter_by(tenant=tenant, session=session)
        await connection.execute(turn.values(check_time=func.now()))
