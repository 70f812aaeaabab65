"""Channels: finding the one for an identity, and changing where it stands."""

from sqlalchemy import func

from retinue.api.common.v1.channels_pb2 import Sender
from retinue.api.contacts.v1 import contacts_pb2 as pb
from retinue.contacts.domain.identities import ADDRESSED_TYPES
from retinue.contacts.store import requests
from retinue.contacts.store.books import Book, described, new_id
from retinue.contacts.store.tables import channels, contacts
from retinue.core.enums import word
from retinue.core.errors import AlreadyExists

_CUT_OFF = (pb.CHANNEL_STATUS_REVOKED, pb.CHANNEL_STATUS_BLOCKED)


async def get(book: Book, name: str) -> pb.Channel:
    return described(pb.Channel, await book.get(channels, "channel", name))


async def of_contacts(book: Book, *names: str) -> list[pb.Channel]:
    return [described(pb.Channel, row) for row in await book.all(channels, channels.c.contact.in_(names))]


async def of_sender(book: Book, sender: Sender) -> pb.Channel | None:
    kind, user = sender.channel_type, sender.external_user_id
    row = await book.first(channels, type=kind, external_user_id=user)
    if row is None and kind in ADDRESSED_TYPES:
        row = await book.first(channels, type=kind, address=user)
    return described(pb.Channel, row) if row else None


async def matching(book: Book, given: pb.ChannelChange, contact: str) -> pb.Channel | None:
    """The channel that `given` means. A handle finds one that has an identity only within `contact`."""
    is_addressed = given.type in ADDRESSED_TYPES
    identities = {given.external_user_id, given.address if is_addressed else ""} - {""}
    senders = (Sender(channel_type=given.type, external_user_id=each) for each in identities)
    found = {each.id: each for sender in senders if (each := await of_sender(book, sender))}
    if len(found) > 1:
        message = f"the address and the user id are those of two channels, {' and '.join(sorted(found))}"
        raise AlreadyExists(message, "IDENTITY_TAKEN")
    if found or is_addressed:
        return next(iter(found.values()), None)
    for row in await book.all(channels, type=given.type, address=given.address):
        users = len({row.external_user_id, given.external_user_id} - {""})
        if users == 0 or (users == 1 and row.contact == contact):
            return described(pb.Channel, row)
    return None


async def put(book: Book, contact: str, given: pb.ChannelChange, reason: str) -> pb.Channel:
    values = {field.name: value for field, value in given.ListFields()}
    channel = await matching(book, given, contact)
    if channel is None:
        defaults = dict(
            address=given.external_user_id,
            external_user_id=given.address if given.type in ADDRESSED_TYPES else "",
            status=pb.CHANNEL_STATUS_UNVERIFIED,
            policy=pb.CHANNEL_POLICY_ALLOW,
        )
        values = defaults | values
        name = new_id("chn_")
        await book.add(channels, id=name, contact=contact, type=given.type, address=values["address"])
        channel = await get(book, name)
    elif channel.contact != contact:
        message = f"the {given.type} channel {channel.address} belongs to {channel.contact}; merge the two"
        raise AlreadyExists(message, "IDENTITY_TAKEN")
    elif channel.status == pb.CHANNEL_STATUS_BLOCKED:
        # Loading a list of contacts again must not undo a block.
        values.pop("status", None)
    return await change(book, channel, reason, **values)


async def change(book: Book, channel: pb.Channel, reason: str, **values: object) -> pb.Channel:
    values = {name: value for name, value in values.items() if getattr(channel, name) != value}
    if not values:
        return channel
    verified = {"verify_time": func.now()} if values.get("status") == pb.CHANNEL_STATUS_ACTIVE else {}
    (row,) = await book.change(channels, channels.c.id == channel.id, **values, **verified)
    changed = described(pb.Channel, row)
    if values.get("is_primary"):
        rest = (channels.c.contact == row.contact) & (channels.c.type == row.type) & (channels.c.id != row.id)
        await book.change(channels, rest, is_primary=False)
    if values.get("status") in (pb.CHANNEL_STATUS_ACTIVE, *_CUT_OFF):
        await requests.close_for(book, changed, admitted=changed.status not in _CUT_OFF)
    await book.change(contacts, contacts.c.id == changed.contact, update_time=func.now())
    words = {
        "status": word(pb.ChannelStatus, changed.status),
        "policy": word(pb.ChannelPolicy, changed.policy),
    }
    detail = ", ".join(f"{name}={words.get(name, value)}" for name, value in values.items())
    await book.audit("channel.update" if channel.status else "channel.create", channel.id, reason, detail)
    return changed


async def guardians_chat(book: Book, channel_type: str) -> str:
    """Where notices go. Empty if the guardian has no active channel of this type."""
    guardian = await book.first(contacts, role=pb.ROLE_GUARDIAN)
    wanted = dict(contact=guardian and guardian.id, type=channel_type, status=pb.CHANNEL_STATUS_ACTIVE)
    rows = sorted(await book.all(channels, **wanted), key=lambda row: not row.is_primary)
    return next(filter(None, (row.external_chat_id or row.external_user_id for row in rows)), "")
