"""Deliveries, committed with what caused them, and the webhooks that they go to."""

import json

from sqlalchemy import ColumnElement, exists, func

from retinue.api.contacts.v1 import outbox_pb2 as pb
from retinue.contacts.domain.letters import Letter
from retinue.contacts.store.books import Book, later
from retinue.contacts.store.tables import deliveries, tombstones, webhooks
from retinue.core.errors import DataLoss, FailedPrecondition
from retinue.core.ids import derived_id
from retinue.core.webhooks import key_of, new_secret

_earlier = deliveries.alias()
FIRST_IN_LANE: ColumnElement[bool] = ~exists().where(
    _earlier.c.tenant == deliveries.c.tenant,
    _earlier.c.lane == deliveries.c.lane,
    _earlier.c.ordinal < deliveries.c.ordinal,
    _earlier.c.check_time.is_not(None),
)


async def post(book: Book, letter: Letter) -> None:
    if letter.session and await book.first(tombstones, session=letter.session):
        return
    await book.add(
        deliveries,
        id=derived_id("dlv_", book.tenant, letter.type, letter.key),
        lane=f"{letter.channel_type}/{letter.chat_id}" if letter.channel_type else letter.session,
        state=pb.DELIVERY_STATE_PENDING,
        sealed_data=book.vault.seal(json.dumps(letter.data, ensure_ascii=False)),
        check_time=func.now(),
        **{name: getattr(letter, name) for name in ("type", "subject", "channel_type", "chat_id", "session")},
    )


async def note_try(book: Book, name: str, error: str, again_in: float | None) -> None:
    values: dict[str, object] = dict(attempts=deliveries.c.attempts + 1, last_error=error, check_time=None)
    if not error:
        values |= dict(state=pb.DELIVERY_STATE_DELIVERED, sealed_data=None)
    elif again_in is None:
        values |= dict(state=pb.DELIVERY_STATE_FAILED)
    else:
        values |= dict(check_time=later(again_in))
    await book.change(deliveries, (deliveries.c.id == name) & deliveries.c.check_time.is_not(None), **values)


async def retry(book: Book, name: str) -> None:
    if (await book.get(deliveries, "delivery", name)).state == pb.DELIVERY_STATE_DELIVERED:
        raise FailedPrecondition(
            f"{name} has been delivered, and what it said is not kept", "ALREADY_DELIVERED"
        )
    again = dict(state=pb.DELIVERY_STATE_PENDING, first_try_time=func.now(), check_time=func.now())
    await book.change(deliveries, deliveries.c.id == name, **again)
    await book.audit("delivery.retry", name)


async def set_webhook(book: Book, request: pb.SetWebhookRequest) -> str:
    kind, secret = request.channel_type.lower(), request.secret.strip()
    if not secret and (earlier := await book.first(webhooks, channel_type=kind)):
        try:
            secret = book.vault.open(earlier.sealed_secret)
        except DataLoss:
            secret = ""
    secret = secret or new_secret()
    key_of(secret)
    await book.remove(webhooks, channel_type=kind)
    if request.url:
        await book.add(webhooks, channel_type=kind, url=request.url, sealed_secret=book.vault.seal(secret))
    await book.audit("webhook.set" if request.url else "webhook.remove", kind, request.reason)
    return secret if request.url else ""


async def webhook_for(book: Book, channel_type: str) -> tuple[str, str]:
    """Its address and secret."""
    row = await book.first(webhooks, channel_type=channel_type) or await book.first(webhooks, channel_type="")
    if row is None:
        raise FailedPrecondition(f"no webhook is set for {channel_type}", "NO_WEBHOOK")
    return row.url, book.vault.open(row.sealed_secret)
