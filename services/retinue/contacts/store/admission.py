"""What becomes of a message at the door."""

from sqlalchemy import func

from retinue.api.common.v1.channels_pb2 import CHAT_TYPE_GROUP, ChannelMessage, Sender
from retinue.api.contacts.v1.admission_pb2 import AdmitMessageResponse
from retinue.api.contacts.v1.contacts_pb2 import CHANNEL_POLICY_ESCALATE, Channel
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN, TRUST_CLASS_UNKNOWN, Provenance
from retinue.contacts.domain import letters, standing
from retinue.contacts.domain.proofs import proof_in
from retinue.contacts.store import channels, outbox, people, requests, tables, verifications
from retinue.contacts.store.books import Book
from retinue.contacts.store.tables import arrivals, chats
from retinue.core.ids import derived_id


async def admit(book: Book, sender: Sender, message: ChannelMessage) -> AdmitMessageResponse:
    name = derived_id(
        "inb_", sender.channel_type, sender.external_chat_id, sender.external_user_id, message.message_id
    )
    earlier = await book.first(arrivals, id=name)
    if earlier and earlier.refusal:
        # Otherwise the copy of a right code would come from a contact, and go to the model.
        return AdmitMessageResponse(id=name, refusal=earlier.refusal, reply=earlier.reply)
    others_write = await _note_writer(book, sender, message)
    channel = await channels.of_sender(book, sender)
    trust = standing.trust_of(channel, await people.role_of(book, channel))
    if channel:
        await book.change(tables.channels, tables.channels.c.id == channel.id, last_seen_time=func.now())
    if channel is None or trust == TRUST_CLASS_UNKNOWN:
        refusal, reply = (
            ("denied", "") if earlier else await _turn_away(book, name, sender, channel, message.text)
        )
        await book.add(arrivals, id=name, refusal=refusal, reply=reply)
        return AdmitMessageResponse(id=name, refusal=refusal, reply=reply)
    if await book.add(arrivals, id=name):
        await people.count_message(book, channel)
    is_guardian = trust == TRUST_CLASS_GUARDIAN
    return AdmitMessageResponse(
        id=name,
        holds=channel.policy == CHANNEL_POLICY_ESCALATE and not is_guardian,
        provenance=Provenance(
            trust=trust, actor=book.actor, channel=channel.type, contact_channel=channel.id
        ),
        chat_id=sender.external_chat_id,
        shared=not (is_guardian and standing.is_private(sender, channel, message.chat_type, others_write)),
    )


async def _turn_away(
    book: Book, name: str, sender: Sender, channel: Channel | None, text: str
) -> tuple[str, str]:
    """The reason and the reply. A sender who keeps writing is told only once."""
    if proof := proof_in(text):
        is_in = await verifications.verify(book, sender, proof)
        refusal, reply = ("verified", letters.VERIFIED) if is_in else ("invalid_code", letters.INVALID_CODE)
    elif standing.is_barred(channel):
        return "denied", ""
    elif await requests.is_open_for(book, sender):
        return "access_requested", ""
    elif await requests.open_for(book, sender):
        refusal, reply = "access_requested", letters.ASKED
    else:
        return "too_many_requests", ""
    await outbox.post(book, letters.reply(name, sender, reply))
    return refusal, reply


async def _note_writer(book: Book, sender: Sender, message: ChannelMessage) -> bool:
    """Whether the chat is known to have anyone in it but this sender."""
    key = dict(channel_type=sender.channel_type, chat_id=sender.external_chat_id)
    row = await book.first(chats, **key)
    shared = message.chat_type == CHAT_TYPE_GROUP or bool(
        row and (row.others_write or row.first_user != sender.external_user_id)
    )
    if row is None:
        await book.add(chats, first_user=sender.external_user_id, others_write=shared, **key)
    elif shared and not row.others_write:
        this = (chats.c.channel_type == row.channel_type) & (chats.c.chat_id == row.chat_id)
        await book.change(chats, this, others_write=True)
    return shared
