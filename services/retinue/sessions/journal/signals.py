"""The outbox of workflow signals. A signal is stored in the transaction that causes it, and sent later."""

from datetime import timedelta

from sqlalchemy import case, delete, func, insert, update

from retinue.core.journal.stops import CANCELLED_BY_CALLER
from retinue.core.workflows import CANCEL_SIGNAL
from retinue.runtime.database.connections import Database
from retinue.sessions.journal.appending import Journal
from retinue.sessions.tables import signals, turns

RESEND_AFTER = timedelta(seconds=1)
# A turn that has not begun has no text to keep and no call to stop.
STOP_BEFORE_BEGIN = timedelta(seconds=1)


async def enqueue(journal: Journal, name: str, argument: str) -> None:
    row = insert(signals).values(**journal.key, turn=journal.root.active_turn, name=name, argument=argument)
    inserted = await journal.tx.execute(row.values(check_time=func.now() + RESEND_AFTER).returning(signals))
    journal.signals.append(inserted.one())


async def enqueue_cancel(journal: Journal, reason: str) -> None:
    """Ask the workflow to end the turn. If it has not done so by `stop_time`, this service does."""
    grace = timedelta(seconds=journal.settings.sessions.stop_seconds)
    stop_time = func.now() + case((turns.c.snapshot.is_(None), min(STOP_BEFORE_BEGIN, grace)), else_=grace)
    change = update(turns).filter_by(**journal.key, cancel_reason="")
    change = change.values(cancel_reason=reason, stop_time=stop_time)
    if (await journal.tx.execute(change)).rowcount:
        await enqueue(journal, CANCEL_SIGNAL, reason)


async def mark_sent(database: Database, tenant: str, signal_id: int) -> None:
    async with database.connection() as connection:
        await connection.execute(delete(signals).filter_by(tenant=tenant, id=signal_id))


async def cancel_turn(journal: Journal, turn: int, *, force: bool = False) -> int:
    """Cancel the running turn, if it is `turn` or `turn` is 0. Returns its number, or 0 if there is none."""
    running = journal.root.active_turn
    if not running or turn not in (0, running):
        return 0
    await enqueue_cancel(journal, CANCELLED_BY_CALLER)
    if force:
        await journal.tx.execute(update(turns).filter_by(**journal.key).values(stop_time=func.now()))
    return running
