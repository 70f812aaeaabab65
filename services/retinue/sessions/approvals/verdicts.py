"""Recording the answer to an approval. For a deferred one, that also submits the turn which follows it up."""

from sqlalchemy import select

from retinue.api.sessions.v1.journal_pb2 import Provenance, Record
from retinue.api.sessions.v1.sessions_pb2 import SESSION_STATUS_CLOSED, TurnOptions
from retinue.core.ids import derived_id
from retinue.core.journal import reports
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.roots import require_no_rewind
from retinue.sessions.tables import waits
from retinue.sessions.turns import restores, system_messages
from retinue.sessions.waits import store as wait_store
from retinue.sessions.waits.store import Wait


async def answer(journal: Journal, wait: Wait, record: Record, digest: bytes) -> None:
    """Only the transaction that closes the wait submits a turn, so an approved call gets exactly one."""
    # The rewind may be about to deny the call.
    require_no_rewind(journal.root)
    if not wait.asked.approval_asked.deferred:
        await wait_store.answer(journal, wait, record, digest)
    elif await wait_store.close(journal, wait, digest) and journal.root.status != SESSION_STATUS_CLOSED:
        # The turn that asked may be over, and the answer belongs to no call of the one that runs now.
        record.turn, record.step, record.position = journal.root.active_turn, 0, 0
        journal.append(record)
        await _submit_follow_up(journal, wait, record)


async def _submit_follow_up(journal: Journal, wait: Wait, record: Record) -> None:
    query = select(waits.c.sender, waits.c.options, restores.is_restored(waits)).filter_by(id=wait.id)
    row = (await journal.tx.execute(query)).one()
    asked, given = wait.asked.approval_asked, record.approval_answered
    text = reports.restored_text(asked) if row.restored else reports.verdict_text(asked, given)
    message = system_messages.system_message(
        derived_id("msg_", wait.id), reports.VERDICT, text, Provenance.FromString(row.sender)
    )
    if given.approved and not row.restored:
        message.user_message.approved.CopyFrom(asked)
    # The other options were promises of a caller who may have gone, or held for that turn alone.
    earlier = TurnOptions.FromString(row.options)
    options = TurnOptions(model=earlier.model, limits=earlier.limits, unattended=earlier.unattended)
    await system_messages.submit(journal, message, options)
