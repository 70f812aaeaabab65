"""Contacts: listing, making, changing and merging them."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, exists, func, or_

from retinue.api.common.v1.channels_pb2 import Sender
from retinue.api.contacts.v1 import contacts_pb2 as pb
from retinue.contacts.domain import identities, standing
from retinue.contacts.store import channels, tables
from retinue.contacts.store.books import AnyRow, Book, described, new_id
from retinue.contacts.store.tables import contacts
from retinue.core.errors import AlreadyExists, FailedPrecondition, InvalidArgument
from retinue.core.ids import id_for_request

PREFIX = "con_"
_DETAILS = ("relationship", "response_expectation", "preferred_tone")
_GIVEN = ("display_name", "role", "importance", "onboarded", *_DETAILS)


async def get(book: Book, name: str) -> pb.Contact:
    return (await _with_channels(book, [await book.get(contacts, "contact", name)]))[0]


async def role_of(book: Book, channel: pb.Channel | None) -> pb.Role.ValueType:
    return (await book.get(contacts, "contact", channel.contact)).role if channel else pb.ROLE_UNSPECIFIED


async def listed(book: Book, request: pb.ListContactsRequest) -> pb.ListContactsResponse:
    channel, conditions = tables.channels.c, []

    def has_channel(condition: ColumnElement[bool]) -> ColumnElement[bool]:
        return exists().where(channel.tenant == book.tenant, channel.contact == contacts.c.id, condition)

    if request.role:
        conditions.append(contacts.c.role == request.role)
    if request.channel_type:
        conditions.append(has_channel(channel.type == request.channel_type.lower()))
    if query := request.query.strip():
        number = identities.address_of("sms", query, book.settings.phone_region)
        own, theirs = (
            or_(*(column.icontains(query, autoescape=True) for column in columns))
            for columns in (
                (contacts.c.display_name, contacts.c.relationship),
                (channel.address, channel.external_user_id),
            )
        )
        conditions.append(own | has_channel(theirs | (channel.address == number)))
    rows, token = await book.page(contacts, request, *conditions, newest_first=False)
    return pb.ListContactsResponse(contacts=await _with_channels(book, rows), next_page_token=token)


async def put(book: Book, request: pb.PutContactRequest) -> pb.Contact:
    given = [identities.channel_of(each, book.settings.phone_region) for each in request.channels]
    values = {field.name: value for field, value in request.ListFields() if field.name in _GIVEN}
    fresh = id_for_request(PREFIX, book.tenant, request.request_id)
    guardian = await book.first(contacts, role=pb.ROLE_GUARDIAN)
    row = await _meant(book, request, given, guardian) or await book.first(contacts, id=fresh)
    if request.role == pb.ROLE_GUARDIAN and guardian and row and row.id != guardian.id:
        message = (
            f"the tenant's guardian is {guardian.id}; if {row.id} is the same person, merge it into that"
        )
        raise AlreadyExists(message, "GUARDIAN_EXISTS")
    if row is None:
        if not request.display_name.strip():
            raise InvalidArgument("a new contact needs a display name", "INVALID_REQUEST")
        await book.add(contacts, id=fresh, **{"role": pb.ROLE_CONTACT} | values)
        await book.audit("contact.create", fresh, request.reason, ", ".join(values))
    elif changed := {name: value for name, value in values.items() if getattr(row, name) != value}:
        await book.change(contacts, contacts.c.id == row.id, update_time=func.now(), **changed)
        await book.audit("contact.update", row.id, request.reason, ", ".join(changed))
    name = row.id if row else fresh
    for channel in given:
        await channels.put(book, name, channel, request.reason)
    return await get(book, name)


async def merge(book: Book, request: pb.MergeContactsRequest) -> pb.Contact:
    if request.keep == request.merge:
        raise InvalidArgument("a contact cannot be merged with itself", "INVALID_REQUEST")
    kept = await get(book, request.keep)
    if await book.first(tables.audit, action="contact.merge", subject=kept.id, detail=request.merge):
        return kept
    other = await get(book, request.merge)
    if other.role == pb.ROLE_GUARDIAN:
        raise FailedPrecondition("the guardian can only be the contact that is kept", "MERGES_GUARDIAN")
    for channel in other.channels:
        if same := next((each for each in kept.channels if standing.is_same(each, channel)), None):
            await book.remove(tables.channels, id=channel.id)
            same.CopyFrom(await channels.change(book, same, request.reason, **standing.folded(same, channel)))
        else:
            leads = channel.is_primary and not any(each.type == channel.type for each in kept.channels)
            await channels.change(book, channel, request.reason, contact=kept.id, is_primary=leads)
    (gone,) = await book.all(contacts, id=other.id)
    await book.remove(contacts, id=other.id)
    await book.change(
        contacts,
        contacts.c.id == kept.id,
        update_time=func.now(),
        interaction_count=kept.interaction_count + other.interaction_count,
        last_interaction_time=func.greatest(contacts.c.last_interaction_time, gone.last_interaction_time),
        **{name: getattr(kept, name) or getattr(other, name) for name in _DETAILS},
    )
    await book.audit("contact.merge", kept.id, request.reason, other.id)
    return await get(book, kept.id)


async def give_standing(
    book: Book, sender: Sender, status: pb.ChannelStatus.ValueType, reason: str
) -> pb.Channel:
    """Always as a plain contact: no code or invite makes anyone the guardian, even on a channel that was."""
    channel = await channels.of_sender(book, sender)
    if channel is None or await role_of(book, channel) == pb.ROLE_GUARDIAN:
        contact = new_id(PREFIX)
        await book.add(
            contacts,
            id=contact,
            role=pb.ROLE_CONTACT,
            display_name=sender.display_name or sender.external_user_id,
        )
        await book.audit("contact.create", contact, reason)
        if channel is None:
            given = pb.ChannelChange(
                type=sender.channel_type, external_user_id=sender.external_user_id, status=status
            )
            return await channels.put(book, contact, given, reason)
        return await channels.change(book, channel, reason, contact=contact, status=status, is_primary=False)
    return await channels.change(book, channel, reason, status=status)


async def count_message(book: Book, channel: pb.Channel) -> None:
    count, needed = contacts.c.interaction_count + 1, book.settings.onboarding_messages
    is_through = (contacts.c.role == pb.ROLE_GUARDIAN) & (count > needed) if needed else False
    values = dict(
        interaction_count=count, last_interaction_time=func.now(), onboarded=contacts.c.onboarded | is_through
    )
    await book.change(contacts, contacts.c.id == channel.contact, **values)


async def _meant(
    book: Book, request: pb.PutContactRequest, given: Sequence[pb.ChannelChange], guardian: AnyRow | None
) -> AnyRow | None:
    if request.id:
        return await book.get(contacts, "contact", request.id)
    for each in given:
        if channel := await channels.matching(book, each, ""):
            if guardian and channel.contact == guardian.id and request.role != pb.ROLE_GUARDIAN:
                # The rest of the request would otherwise give someone's channels the guardian's trust.
                message = (
                    f"the {each.type} channel {channel.address} is the guardian's; give the id or the role"
                )
                raise AlreadyExists(message, "IDENTITY_TAKEN")
            return await book.get(contacts, "contact", channel.contact)
    return guardian if request.role == pb.ROLE_GUARDIAN else None


async def _with_channels(book: Book, rows: Sequence[AnyRow]) -> list[pb.Contact]:
    found = {row.id: described(pb.Contact, row) for row in rows}
    for channel in await channels.of_contacts(book, *found):
        found[channel.contact].channels.append(channel)
    return list(found.values())
