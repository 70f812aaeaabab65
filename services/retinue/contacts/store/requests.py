"""Access requests and their codes. The row is the truth, and the workflow is told afterwards."""

import secrets
from datetime import UTC, datetime

from sqlalchemy import ColumnElement, func

from retinue.api.common.v1.channels_pb2 import Sender
from retinue.api.contacts.v1 import access_pb2 as pb
from retinue.api.contacts.v1.contacts_pb2 import Channel
from retinue.contacts.domain import letters
from retinue.contacts.store import outbox
from retinue.contacts.store.books import AnyRow, Book, described, later, new_id
from retinue.contacts.store.tables import audit, requests
from retinue.core.enums import word
from retinue.core.errors import FailedPrecondition

WAITING = (pb.REQUEST_STATE_PENDING_GUARDIAN, pb.REQUEST_STATE_VERIFICATION_PENDING)
# Time closes a request whether or not its workflow has yet said so.
OPEN = requests.c.state.in_(WAITING) & (requests.c.expire_time > func.now())


def message_of(row: AnyRow) -> pb.AccessRequest:
    request = described(pb.AccessRequest, row)
    request.sender.CopyFrom(described(Sender, row))
    if row.state in WAITING and row.expire_time <= datetime.now(UTC):
        request.state = pb.REQUEST_STATE_EXPIRED
    return request


async def is_open_for(book: Book, sender: Sender) -> bool:
    return bool(await book.first(requests, OPEN, _of(sender.channel_type, sender.external_user_id)))


async def open_for(book: Book, sender: Sender) -> bool:
    """False if the tenant has too many."""
    if await book.count(requests, OPEN) >= book.settings.max_open_requests:
        return False
    name = new_id("acc_")
    await book.add(
        requests,
        id=name,
        state=pb.REQUEST_STATE_PENDING_GUARDIAN,
        expire_time=later(book.settings.request_seconds),
        check_time=func.now(),
        **{field.name: value for field, value in sender.ListFields()},
    )
    await outbox.post(book, letters.access_requested(name, sender))
    return True


async def approve(book: Book, given: pb.ApproveAccessRequest) -> pb.ApproveAccessResponse:
    seed, seconds = (
        (book.tenant, given.id, given.request_id or secrets.token_hex()),
        book.settings.code_seconds,
    )
    row, code = await _open(book, given.id), book.vault.code(*seed)
    # This names the approval without giving its code away, so that a late retry replaces no newer code.
    approval = book.vault.digest("approval", *seed).hex()[:16]
    if not await book.first(audit, action="request.approve", subject=row.id, detail=approval):
        (row,) = await book.change(
            requests,
            requests.c.id == row.id,
            state=pb.REQUEST_STATE_VERIFICATION_PENDING,
            code_hash=_hash(book, row, code),
            code_expire_time=later(seconds),
            expire_time=func.greatest(requests.c.expire_time, later(seconds)),
            check_time=func.now(),
        )
        await outbox.post(book, letters.code_made(approval, row.id, described(Sender, row), code, seconds))
        await book.audit("request.approve", row.id, given.reason, approval)
    return pb.ApproveAccessResponse(request=message_of(row), code=code, code_expire_time=row.code_expire_time)


async def deny(book: Book, name: str, reason: str) -> pb.AccessRequest:
    row = await book.get(requests, "access request", name)
    if row.state != pb.REQUEST_STATE_DENIED:
        await _open(book, name)
        (row,) = await book.change(requests, requests.c.id == name, **_closed(pb.REQUEST_STATE_DENIED))
        await book.audit("request.deny", name, reason)
    return message_of(row)


async def close_for(book: Book, channel: Channel, *, admitted: bool) -> None:
    """Whatever settles a channel's standing also settles its request, and voids the code."""
    state = pb.REQUEST_STATE_ACTIVE if admitted else pb.REQUEST_STATE_DENIED
    await book.change(
        requests, OPEN & _of(channel.type, channel.external_user_id, channel.address), **_closed(state)
    )


async def expire_if_due(book: Book, name: str) -> AnyRow:
    overdue = (requests.c.id == name) & requests.c.state.in_(WAITING) & ~OPEN
    await book.change(requests, overdue, state=pb.REQUEST_STATE_EXPIRED)
    return await book.get(requests, "access request", name)


async def check_code(book: Book, sender: Sender, code: str) -> str:
    """`accepted`, or the true cause."""
    own = _of(sender.channel_type, sender.external_user_id) & (
        requests.c.code_hash == _hash(book, sender, code)
    )
    if await book.first(requests, own, OPEN, requests.c.code_expire_time > func.now()):
        return "accepted"
    if await book.first(requests, own):
        return "expired"
    others = await book.all(requests, OPEN)
    return "someone_elses" if any(row.code_hash == _hash(book, row, code) for row in others) else "wrong"


async def _open(book: Book, name: str) -> AnyRow:
    row = await book.get(requests, "access request", name)
    if (state := message_of(row).state) not in WAITING:
        message = f"the access request {name} is {word(pb.RequestState, state)}, and no longer open"
        raise FailedPrecondition(message, "REQUEST_CLOSED")
    return row


def _closed(state: pb.RequestState.ValueType) -> dict[str, object]:
    return dict(state=state, code_hash=None, check_time=func.now())


def _of(channel_type: str, *identities: str) -> ColumnElement[bool]:
    return (requests.c.channel_type == channel_type) & requests.c.external_user_id.in_(identities)


def _hash(book: Book, sender: AnyRow | Sender, code: str) -> bytes:
    return book.vault.digest("code", book.tenant, sender.channel_type, sender.external_user_id, code)
