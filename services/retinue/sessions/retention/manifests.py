"""Deleting old manifests, and the texts that only they named."""

from sqlalchemy import ColumnElement, Text, all_, any_, delete, exists, literal, select, tuple_
from sqlalchemy.dialects.postgresql import ARRAY

from retinue.api.sessions.v1.manifests_pb2 import Manifest
from retinue.core.journal.block_lists import blocks_in
from retinue.runtime.database.ageing import older_than
from retinue.runtime.database.connections import Database
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import manifest_texts, manifests, roots

PAGE_SESSIONS, PAGE_MANIFESTS = 200, 100
_POSITION = manifests.c.turn, manifests.c.step, manifests.c.attempt


async def expire_manifests(database: Database, days: float) -> None:
    key = roots.c.tenant, roots.c.id
    has_expired = exists().where(
        manifests.c.tenant == roots.c.tenant, manifests.c.session == roots.c.id, _is_expired(days)
    )
    page = select(*key, roots.c.revision, ((roots.c.active_turn == 0) & has_expired).label("is_due"))
    after = ("", "")
    while True:
        query = page.where(tuple_(*key) > after).order_by(*key).limit(PAGE_SESSIONS)
        async with database.connection() as connection:
            rows = (await connection.execute(query)).all()
        if not rows:
            return
        after = rows[-1].tenant, rows[-1].id
        for root in rows:
            if root.is_due:
                await _expire_in_session(database, root, days)


def _is_expired(days: float) -> ColumnElement[bool]:
    """The latest manifest stays, because the session's next request is built on it."""
    later = manifests.alias()
    is_followed = exists().where(
        later.c.tenant == manifests.c.tenant,
        later.c.session == manifests.c.session,
        tuple_(later.c.turn, later.c.step, later.c.attempt) > tuple_(*_POSITION),
    )
    return older_than(manifests.c.create_time, days) & is_followed


async def _expire_in_session(database: Database, root: AnyRow, days: float) -> None:
    key = dict(tenant=root.tenant, session=root.id)
    newest = select(*_POSITION).filter_by(**key).where(_is_expired(days))
    async with database.connection() as connection:
        last = (
            await connection.execute(newest.order_by(*(each.desc() for each in _POSITION)).limit(1))
        ).first()
    if last is None:
        return
    used = await _texts_named_after(database, key, tuple(last))
    unchanged = select(roots.c.id).filter_by(tenant=root.tenant, id=root.id, revision=root.revision)
    async with database.transaction() as tx:
        # A turn that has started since may name any of the texts. The lock keeps another from starting.
        if await tx.scalar(unchanged.with_for_update()):
            await tx.execute(delete(manifests).filter_by(**key).where(tuple_(*_POSITION) <= tuple(last)))
            is_unused = manifest_texts.c.id != all_(literal(list(used), ARRAY(Text)))
            await tx.execute(delete(manifest_texts).filter_by(**key).where(is_unused))


async def _texts_named_after(database: Database, key: dict[str, str], after: tuple[int, ...]) -> set[str]:
    used: set[str] = set()
    page = select(*_POSITION, manifests.c.body).filter_by(**key).order_by(*_POSITION).limit(PAGE_MANIFESTS)
    texts = select(manifest_texts.c.id, manifest_texts.c.body).filter_by(**key)
    while True:
        async with database.connection() as connection:
            rows = (await connection.execute(page.where(tuple_(*_POSITION) > after))).all()
            if not rows:
                return used
            found = [Manifest.FromString(row.body) for row in rows]
            new_lists = list({name for each in found for name in each.block_lists} - used)
            wanted = texts.where(manifest_texts.c.id == any_(literal(new_lists, ARRAY(Text))))
            lists = {row.id: row.body.decode() for row in await connection.execute(wanted)}
        used.update(lists, (entry.text_id for each in found for entry in each.entries))
        used.update(block.text_id for block in blocks_in(Manifest(block_lists=lists), lists))
        after = tuple(rows[-1][:-1])
