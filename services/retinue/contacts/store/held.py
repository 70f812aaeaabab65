"""Messages that wait for the guardian."""

from sqlalchemy import func

from retinue.api.common.v1.channels_pb2 import ChannelMessage, Sender
from retinue.api.contacts.v1 import access_pb2 as pb
from retinue.api.contacts.v1.admission_pb2 import HoldMessageRequest
from retinue.contacts.domain import letters
from retinue.contacts.store import outbox
from retinue.contacts.store.books import Book, described
from retinue.contacts.store.tables import held, tombstones
from retinue.core.errors import FailedPrecondition, ResourceExhausted, Unavailable

PAGE = 10
_WAITING = held.c.let_through.is_(None)


async def hold(book: Book, request: HoldMessageRequest, sender: Sender) -> None:
    if await book.first(held, id=request.id):
        return
    if await book.first(tombstones, session=request.session):
        raise Unavailable("the chat's session was purged just now; send the message again", "SESSION_PURGED")
    if await book.count(held, _WAITING, session=request.session) >= book.settings.max_held_messages:
        message = f"{book.settings.max_held_messages} messages of this chat already wait for the guardian"
        raise ResourceExhausted(message, "QUEUE_FULL")
    await book.add(held, id=request.id, session=request.session, body=request.message.SerializeToString())
    for letter in letters.message_held(request.id, request.session, sender, request.message.text):
        await outbox.post(book, letter)


async def listed(book: Book, request: pb.ListHeldMessagesRequest) -> pb.ListHeldMessagesResponse:
    request.page_size = request.page_size or PAGE
    rows, token = await book.page(held, request, _WAITING, newest_first=False)
    response = pb.ListHeldMessagesResponse(next_page_token=token)
    for row in rows:
        response.messages.append(described(pb.HeldMessage, row))
        response.messages[-1].message.CopyFrom(ChannelMessage.FromString(row.body))
    return response


async def resolve(book: Book, request: pb.ResolveHeldMessageRequest) -> None:
    row = await book.get(held, "held message", request.id)
    if row.let_through is None:
        fate: dict[str, object] = {"check_time": func.now()} if request.let_through else {"body": None}
        await book.change(held, held.c.id == row.id, let_through=request.let_through, **fate)
        await book.audit("message.release" if request.let_through else "message.drop", row.id, request.reason)
    elif row.let_through != request.let_through:
        fate_word = "let through" if row.let_through else "dropped"
        raise FailedPrecondition(f"the message {row.id} was already {fate_word}", "ALREADY_DECIDED")
