"""Checking a code or an invite, and locking out a sender who keeps failing."""

from sqlalchemy import ColumnElement, func

from retinue.api.common.v1.channels_pb2 import Sender
from retinue.api.contacts.v1.contacts_pb2 import CHANNEL_STATUS_ACTIVE, Channel
from retinue.contacts.domain import standing
from retinue.contacts.domain.proofs import CODE, Proof
from retinue.contacts.store import channels, invites, people, requests
from retinue.contacts.store.books import Book, later, new_id
from retinue.contacts.store.tables import lockouts, verifications
from retinue.core.errors import NotFound

LOCKED = lockouts.c.end_time > func.now()


async def verify(book: Book, sender: Sender, proof: Proof) -> Channel | None:
    """The sender's channel, if the proof lets them in. A failure is a value, so that it is committed."""
    who, checked = _who(sender), False
    if standing.is_barred(await channels.of_sender(book, sender)):
        outcome = "blocked"
    elif await book.first(lockouts, LOCKED, **who):
        outcome = "locked_out"
    else:
        check = requests.check_code if proof.method == CODE else invites.use
        outcome, checked = await check(book, sender, proof.value), True
    failed = checked and outcome != "accepted"
    await book.add(
        verifications, id=new_id("ver_"), method=proof.method, outcome=outcome, counts=failed, **who
    )
    if outcome == "accepted":
        await _forget_failures(book, sender)
        return await people.give_standing(book, sender, CHANNEL_STATUS_ACTIVE, f"verified by {proof.method}")
    recent = verifications.c.time > later(-book.settings.failure_seconds)
    if failed and await book.count(verifications, _counted(sender), recent) >= book.settings.max_failures:
        await _forget_failures(book, sender)
        await book.add(lockouts, id=new_id("lck_"), end_time=later(book.settings.lockout_seconds), **who)
    return None


async def reset_lockout(book: Book, sender: Sender, reason: str) -> None:
    subject = f"{sender.channel_type}:{sender.external_user_id}"
    if not await book.first(verifications, **_who(sender)):
        raise NotFound(f"{subject} has tried no code", "SENDER_NOT_FOUND")
    await book.remove(lockouts, **_who(sender))
    await _forget_failures(book, sender)
    await book.audit("lockout.reset", subject, reason)


async def _forget_failures(book: Book, sender: Sender) -> None:
    await book.change(verifications, _counted(sender), counts=False)


def _counted(sender: Sender) -> ColumnElement[bool]:
    row = verifications.c
    return (
        row.counts
        & (row.channel_type == sender.channel_type)
        & (row.external_user_id == sender.external_user_id)
    )


def _who(sender: Sender) -> dict[str, str]:
    return dict(channel_type=sender.channel_type, external_user_id=sender.external_user_id)
