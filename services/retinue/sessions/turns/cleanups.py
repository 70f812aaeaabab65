"""The outbox of what other systems must still do about a turn that has ended without them."""

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from retinue.runtime.database.connections import Database
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import SESSION_KEY, cleanups

# Each has its own row, so that an outage of execution does not hold up Temporal's part, or the reverse.
CLOSE_LEDGER, STOP_WORKFLOW = "close_ledger", "stop_workflow"
UNCLOSED_TURN = (
    select(func.max(cleanups.c.turn)).filter_by(**SESSION_KEY, task=CLOSE_LEDGER).scalar_subquery()
).label("unclosed_turn")


async def enqueue(journal: Journal, task: str, reason: str) -> None:
    row = journal.key | dict(turn=journal.root.active_turn, task=task, reason=reason)
    await journal.tx.execute(insert(cleanups).values(row).on_conflict_do_nothing())


async def mark_done(database: Database, row: AnyRow) -> None:
    key = {column.name: getattr(row, column.name) for column in cleanups.primary_key}
    async with database.connection() as connection:
        await connection.execute(delete(cleanups).filter_by(**key))
