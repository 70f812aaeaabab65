"""Invites. Only the hash of a token is kept."""

import secrets

from sqlalchemy import func

from retinue.api.common.v1.channels_pb2 import Sender
from retinue.api.contacts.v1 import access_pb2 as pb
from retinue.contacts.store.books import AnyRow, Book, described, later
from retinue.contacts.store.tables import invites
from retinue.runtime.settings import DAY

DEFAULT_SECONDS = 7 * DAY


async def create(book: Book, request: pb.CreateInviteRequest) -> pb.CreateInviteResponse:
    token = book.vault.token(book.tenant, request.request_id or secrets.token_hex())
    token_hash = _hash(book, token)
    name = f"inv_{token_hash.hex()[:24]}"
    made = await book.add(
        invites,
        id=name,
        token_hash=token_hash,
        note=request.note,
        channel_type=request.channel_type.lower(),
        max_uses=request.max_uses or 1,
        expire_time=later(request.seconds or DEFAULT_SECONDS),
    )
    if made:
        await book.audit("invite.create", name, request.note, f"max_uses={made.max_uses}")
    return pb.CreateInviteResponse(
        invite=described(pb.Invite, await book.get(invites, "invite", name)), token=token
    )


async def revoke(book: Book, name: str, reason: str) -> pb.Invite:
    if await book.change(invites, (invites.c.id == name) & ~invites.c.revoked, revoked=True):
        await book.audit("invite.revoke", name, reason)
    return described(pb.Invite, await book.get(invites, "invite", name))


async def find(book: Book, token: str) -> AnyRow | None:
    return await book.first(invites, token_hash=_hash(book, token))


async def use(book: Book, sender: Sender, token: str) -> str:
    """`accepted`, or the true cause."""
    row = await find(book, token)
    if row is None:
        return "wrong"
    faults = {
        "revoked": row.revoked,
        "used_up": row.uses >= row.max_uses,
        "expired": await book.first(invites, invites.c.expire_time <= func.now(), id=row.id),
        "wrong_channel": row.channel_type not in ("", sender.channel_type),
    }
    if fault := next((name for name, applies in faults.items() if applies), None):
        return fault
    await book.change(invites, invites.c.id == row.id, uses=row.uses + 1)
    await book.audit("invite.redeem", row.id)
    return "accepted"


def _hash(book: Book, token: str) -> bytes:
    return book.vault.digest("invite", book.tenant, token)
