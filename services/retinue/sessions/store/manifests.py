"""Manifests, and the texts that they refer to, which a session stores once each."""

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import manifests_pb2 as pb
from retinue.core.errors import NotFound
from retinue.runtime.database import Database
from retinue.sessions.store.journals import Journal
from retinue.sessions.store.tables import manifest_texts, manifests, tombstones

_PLACE = ("turn", "step", "attempt")


async def put(journal: Journal, request: pb.PutManifestRequest) -> None:
    row = {name: getattr(request.manifest, name) for name in _PLACE} | {
        "body": request.manifest.SerializeToString()
    }
    await journal.tx.execute(insert(manifests).on_conflict_do_nothing(), journal.key | row)
    if request.texts:
        rows = [
            journal.key | dict(id=name, body=text.encode(), quotes=list(request.quotes[name].sessions))
            for name, text in request.texts.items()
        ]
        await journal.tx.execute(insert(manifest_texts).on_conflict_do_nothing(), rows)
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
