"""Reads items, and adds, strengthens and supersedes them."""

import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, any_, bindparam, case, exists, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.memory.v1 import values_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN
from retinue.memory import search_index
from retinue.memory.database import in_ids
from retinue.memory.items import claims
from retinue.memory.items.claims import Proposal
from retinue.memory.tables import AnyRow, decoded, entries, items, sources
from retinue.memory.text.terms import key_of, normalise
from retinue.memory.visibility import PRIVATE, PartitionKind, comparison_scopes, private_scopes, user_of
from retinue.runtime.database.statements import Statement, given

ID_PREFIX = "mem_"
ALL_KINDS = tuple(pb.ItemKind.values())
STRENGTH = items.c.importance * items.c.confidence * case(claims.WEIGHTS, value=items.c.basis)
IS_ACTIVE = items.c.status == pb.ITEM_STATUS_ACTIVE
IS_PUBLIC = ~items.c.scope.startswith(PRIVATE)
"""The items that the public API may reach."""
_own = items.alias("own")
_same_subject = (_own.c.subject_key == items.c.subject_key) & (_own.c.kind == items.c.kind)
_has_override = exists().where(
    _own.c.tenant == bindparam("tenant"),
    _own.c.user == bindparam("user"),
    _own.c.scope == any_(bindparam("private")),
    _own.c.status == pb.ITEM_STATUS_ACTIVE,
    (_own.c.overrides == items.c.id) | (_same_subject & (_own.c.subject != "")),
)
IS_OVERRIDDEN = IS_PUBLIC & IS_ACTIVE & _has_override
"""The items that an item of `tenant` and `user` in one of the scopes `private` hides. All are parameters."""

_ITEMS_WITH_TEXT = select(items, items.c.entry.label("ordinal"), entries.c.text, entries.c.time).join_from(
    items, entries
)
_of_tenant, _wanted = _ITEMS_WITH_TEXT.where(items.c.tenant == bindparam("tenant")), any_(bindparam("wanted"))
_BY_ENTRY = Statement(_of_tenant.where(items.c.entry == _wanted))
_STRONGEST = Statement(
    _of_tenant.where(
        items.c.scope == any_(bindparam("scopes")), items.c.kind == any_(bindparam("kinds")), IS_ACTIVE
    )
    .order_by(IS_PUBLIC, STRENGTH.desc(), items.c.entry.desc())
    .limit(bindparam("count"))
)
_OVERRIDDEN = Statement(select(items.c.id).filter_by(**given("tenant", "user")).where(IS_OVERRIDDEN))
_CITING = Statement(
    select(sources.c.segment, items.c.status).join_from(sources, items).where(sources.c.segment == _wanted)
)
_SOURCES = Statement(
    select(sources.c.item, entries.c.conversation, entries.c.message_id)
    .join_from(sources, entries)
    .where(sources.c.item == _wanted, entries.c.part == 0)
    .order_by(entries.c.id)
)


def owned_by(tenant: str, user: str) -> Select[*tuple[Any, ...]]:
    return _ITEMS_WITH_TEXT.where(items.c.tenant == tenant, items.c.user == user)


async def by_entry(tx: AsyncConnection, tenant: str, wanted: list[int]) -> list[AnyRow]:
    return list(map(decoded, await _BY_ENTRY.all(tx, tenant=tenant, wanted=wanted)))


async def strongest(
    tx: AsyncConnection, tenant: str, scopes: Sequence[str], count: int, kinds: Iterable[int] = ALL_KINDS
) -> list[AnyRow]:
    """The strongest active items. Those of a private scope come first."""
    rows = await _STRONGEST.all(tx, tenant=tenant, scopes=list(scopes), kinds=list(kinds), count=count)
    return list(map(decoded, rows))


async def find(tx: AsyncConnection, tenant: str, *conditions: ColumnElement[bool]) -> Sequence[AnyRow]:
    query = _ITEMS_WITH_TEXT.where(items.c.tenant == tenant, *conditions)
    return (await tx.execute(query.order_by(items.c.entry.desc()))).all()


async def replaced_by(tx: AsyncConnection, item: AnyRow, count: int) -> Sequence[AnyRow]:
    """The newest items of its scope that `item` superseded, directly or through others."""
    superseded = select(items.c.id).filter_by(
        tenant=item.tenant, scope=item.scope, status=pb.ITEM_STATUS_SUPERSEDED
    )
    chain = superseded.where(items.c.superseded_by == item.id).cte(recursive=True)
    chain = chain.union(superseded.where(items.c.superseded_by == chain.c.id))
    query = owned_by(item.tenant, item.user).where(items.c.id.in_(select(chain.c.id)))
    return (await tx.execute(query.order_by(items.c.entry.desc()).limit(count))).all()


async def similar_items(tx: AsyncConnection, tenant: str, proposal: Proposal) -> Sequence[AnyRow]:
    keys = _keys(proposal.claim)
    alike = (items.c.statement_key == keys["statement_key"]) | (items.c.id == proposal.claim.related_item)
    if proposal.claim.subject:
        alike |= (items.c.subject_key == keys["subject_key"]) & (items.c.kind == proposal.kind)
    is_current = items.c.status != pb.ITEM_STATUS_SUPERSEDED
    in_scope = items.c.user == user_of(proposal.scope), items.c.scope.in_(comparison_scopes(proposal.scope))
    return await find(tx, tenant, *in_scope, is_current, alike)


async def profile(tx: AsyncConnection, tenant: str, scopes: Sequence[str], count: int) -> list[pb.Item]:
    """A private session's own items come first, and hide those of the main scope that they differ from."""
    rows = await strongest(tx, tenant, scopes, count, claims.PROFILE_KINDS)
    hidden = await overridden(tx, tenant, scopes)
    return await with_sources(tx, [row for row in rows if row.id not in hidden])


async def overridden(tx: AsyncConnection, tenant: str, scopes: Sequence[str]) -> set[str]:
    """The ids of the main scope's items that a private scope among `scopes` overrides."""
    if not (private := private_scopes(scopes)):
        return set()
    rows = await _OVERRIDDEN.all(tx, tenant=tenant, user=user_of(private[0]), private=private)
    return {row.id for row in rows}


async def create(
    tx: AsyncConnection, tenant: str, proposal: Proposal, item_id: str = "", **columns: Any
) -> AnyRow:
    claim, item_id = proposal.claim, item_id or ID_PREFIX + secrets.token_hex(12)
    row = dict(message_id=item_id, part=0, time=proposal.time)
    row |= dict(author=pb.AUTHOR_UNSPECIFIED, trust=TRUST_CLASS_GUARDIAN, channel="")
    row |= search_index.text_columns(claim.statement, "", claim.subject)
    (entry,) = await search_index.add_entries(tx, tenant, proposal.scope, PartitionKind.ITEMS, [row])
    values = dict(
        entry=entry,
        tenant=tenant,
        user=user_of(proposal.scope),
        id=item_id,
        scope=proposal.scope,
        kind=proposal.kind,
        subject=claim.subject,
        status=pb.ITEM_STATUS_ACTIVE,
        basis=proposal.basis,
        confidence=claim.confidence or claims.DEFAULT_CONFIDENCE,
        importance=claim.importance or claims.DEFAULT_IMPORTANCE,
        mentions=1,
        merged=False,
    )
    await tx.execute(insert(items).values(values | _keys(claim) | columns))
    await _cite(tx, tenant, entry, proposal.segments)
    return (await find(tx, tenant, items.c.entry == entry))[0]


async def strengthen(tx: AsyncConnection, item: AnyRow, proposal: Proposal) -> None:
    """The same messages strengthen an item only once."""
    if await _cite(tx, item.tenant, item.entry, proposal.segments) or not proposal.segments:
        await set_columns(
            tx,
            item,
            mentions=item.mentions + 1,
            basis=max(item.basis, proposal.basis),
            importance=max(item.importance, proposal.claim.importance),
            confidence=claims.combined_confidence(
                item.confidence, proposal.claim.confidence or claims.DEFAULT_CONFIDENCE
            ),
        )


async def mark_superseded(tx: AsyncConnection, item: AnyRow, successor: AnyRow, when: datetime) -> None:
    status, invalid_at = pb.ITEM_STATUS_SUPERSEDED, max(when, item.time)
    await set_columns(tx, item, status=status, invalid_at=invalid_at, superseded_by=successor.id)


async def set_columns(tx: AsyncConnection, item: AnyRow, **columns: Any) -> None:
    await tx.execute(update(items).filter_by(entry=item.entry).values(columns))


async def segments_of(tx: AsyncConnection, *rows: AnyRow) -> list[int]:
    cited = select(sources.c.segment).distinct().where(in_ids(sources.c.item, (row.entry for row in rows)))
    return list(await tx.scalars(cited))


async def statuses_citing(tx: AsyncConnection, segments: Iterable[int]) -> set[tuple[int, int]]:
    """Each of `segments` with the status of each item that came from it."""
    return set(await _CITING.all(tx, wanted=list(segments)))


async def with_sources(tx: AsyncConnection, rows: Sequence[AnyRow]) -> list[pb.Item]:
    found = {row.entry: item_of(row) for row in rows}
    if not found:
        return []
    for row in map(decoded, await _SOURCES.all(tx, wanted=list(found))):
        found[row.item].sources.add(conversation=row.conversation, message_id=row.message_id)
    return list(found.values())


def item_of(row: AnyRow) -> pb.Item:
    return pb.Item(
        id=row.id,
        scope=row.scope,
        kind=row.kind,
        subject=row.subject,
        statement=row.text,
        confidence=row.confidence,
        importance=row.importance,
        basis=row.basis,
        status=row.status,
        valid_from=row.time,
        invalid_at=row.invalid_at,
        superseded_by=row.superseded_by,
        mentions=row.mentions,
    )


async def _cite(tx: AsyncConnection, tenant: str, item: int, segments: Sequence[int]) -> bool:
    """Records `segments` as sources of the item. Returns whether any was new."""
    rows = [dict(tenant=tenant, item=item, segment=segment) for segment in segments]
    citing = insert(sources).on_conflict_do_nothing().returning(sources.c.segment)
    return bool(rows and (await tx.execute(citing, rows)).all())


def _keys(claim: pb.Claim) -> dict[str, int]:
    return dict(
        subject_key=key_of(normalise(claim.subject)),
        statement_key=key_of(normalise(claim.statement)),
    )
