"""Manifests, and the texts that they refer to, which a session stores once each."""

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import manifests_pb2 as pb
from retinue.core.errors import NotFound
from retinue.runtime.database import Database
from retinue.runtime.statements import Statement, given
from retinue.sessions.store.journals import Journal
from retinue.sessions.store.tables import OWN, manifest_texts, manifests, tombstones

_PLACE = ("turn", "step", "attempt")
_PUT = Statement(insert(manifests).values(OWN | given(*_PLACE, "body")).on_conflict_do_nothing())
_PUT_TEXT = Statement(
    insert(manifest_texts).values(OWN | given("id", "body", "quotes")).on_conflict_do_nothing()
)


async def put(journal: Journal, request: pb.PutManifestRequest) -> None:
    place = {name: getattr(request.manifest, name) for name in _PLACE}
    await _PUT.run(journal.tx, **journal.key, **place, body=request.manifest.SerializeToString())
    for name, text in request.texts.items():
        quotes = list(request.quotes[name].sessions)
        await _PUT_TEXT.run(journal.tx, **journal.key, id=name, body=text.encode(), quotes=quotes)
    # A session may have been purged since it was recalled.
    if quoted := {session for each in request.quotes.values() for session in each.sessions}:
        purged = select(tombstones.c.session).filter_by(tenant=journal.tenant)
        for session in (await journal.tx.scalars(purged.where(tombstones.c.session.in_(quoted)))).all():
            await strike_quotes(journal.tx, journal.tenant, session)


async def strike_quotes(tx: AsyncConnection, tenant: str, session: str) -> None:
    quoting = (
        update(manifest_texts).filter_by(tenant=tenant).where(manifest_texts.c.quotes.contains([session]))
    )
    await tx.execute(quoting.values(body=b"[This quoted a session that has been purged.]", quotes=[]))


async def get(
    database: Database, tenant: str, session: str, request: pb.GetManifestRequest
) -> pb.GetManifestResponse:
    wanted = {name: getattr(request, name) for name in _PLACE if getattr(request, name)}
    query = select(manifests.c.body).filter_by(tenant=tenant, session=session, **wanted)
    async with database.connection() as connection:
        body = await connection.scalar(
            query.order_by(*(manifests.c[name].desc() for name in _PLACE)).limit(1)
        )
        if body is None:
            place = "".join(f", {name} {number}" for name, number in wanted.items())
            raise NotFound(
                f"no model was called in the session {request.session}{place}", "MANIFEST_NOT_FOUND"
            )
        manifest = pb.Manifest.FromString(body)
        texts = select(manifest_texts).filter_by(tenant=tenant, session=session)
        rows = await connection.execute(
            texts.where(manifest_texts.c.id.in_({each.text_id for each in manifest.entries}))
        )
    return pb.GetManifestResponse(manifest=manifest, texts={row.id: row.body.decode() for row in rows})
