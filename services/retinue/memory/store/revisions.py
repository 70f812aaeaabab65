"""How what is believed changes: a claim is admitted, an item corrected, a conflict resolved."""

from datetime import UTC, datetime

from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.memory.v1 import values_pb2 as pb
from retinue.api.memory.v1.memory_pb2 import ResolveConflictRequest
from retinue.core.errors import FailedPrecondition, NotFound
from retinue.core.ids import derived_id
from retinue.memory.domain.claims import Action, Offer, decide
from retinue.memory.store import conflicts, items, tables
from retinue.memory.store.tables import AnyRow

_CONFIRMED = dict(status=pb.ITEM_STATUS_ACTIVE, basis=pb.BASIS_CONFIRMED)


async def admit(tx: AsyncConnection, tenant: str, offer: Offer, item_id: str = "", *, may_ask: bool) -> int:
    """The entry of the item that now stands for the offer."""
    rows = {row.id: row for row in await items.rivals(tx, tenant, offer)}
    action, found = decide(offer, map(items.item_of, rows.values()), may_ask=may_ask)
    if found is None:
        return int((await items.create(tx, tenant, offer, item_id)).entry)
    rival = rows[found.id]
    if action in (Action.STRENGTHEN, Action.IGNORE):
        if action is Action.STRENGTHEN:
            await items.strengthen(tx, rival, offer)
        return int(rival.entry)
    overrides = rival.id if action is Action.OVERRIDE else rival.overrides
    newcomer = await items.create(tx, tenant, offer, item_id, overrides=overrides)
    if action is Action.SUPERSEDE:
        await _supersede(tx, rival, newcomer)
    elif action is Action.BACKDATE:
        await items.retire(tx, newcomer, rival, rival.time)
    elif action is Action.ASK:
        await items.change(tx, newcomer, status=pb.ITEM_STATUS_PENDING_CLARIFICATION)
        await conflicts.create(tx, rival, newcomer)
    return int(newcomer.entry)


async def open_item(tx: AsyncConnection, tenant: str, item_id: str) -> AnyRow:
    for row in await items.find(tx, tenant, tables.items.c.id == item_id, items.IS_OPEN):
        return row
    raise NotFound(f"there is no item {item_id}", "ITEM_NOT_FOUND")


async def correct(tx: AsyncConnection, tenant: str, item_id: str, statement: str) -> int:
    """The entry of the correction."""
    old, new_id = await open_item(tx, tenant, item_id), derived_id(items.ID_PREFIX, item_id, statement)
    if old.superseded_by == new_id:
        return int((await open_item(tx, tenant, new_id)).entry)
    if old.status != pb.ITEM_STATUS_ACTIVE:
        instead = f"correct {old.superseded_by}" if old.superseded_by else "resolve its conflict"
        raise FailedPrecondition(f"the item {item_id} is not active; {instead} instead", "ITEM_NOT_ACTIVE")
    new = await items.create(tx, tenant, _restated(old, statement, []), new_id)
    await _supersede(tx, old, new)
    return int(new.entry)


async def resolve(tx: AsyncConnection, conflict: AnyRow, answer: ResolveConflictRequest) -> list[int]:
    """The entries that this made."""
    if conflict.resolution == answer.resolution:
        return []
    if conflict.resolution:
        raise FailedPrecondition(
            f"the conflict {conflict.id} has already ended otherwise", "CONFLICT_RESOLVED"
        )
    existing, newcomer = await conflicts.sides(tx, conflict)
    await conflicts.end(tx, conflict, answer.resolution)
    if answer.resolution == pb.RESOLUTION_KEEP_NEW:
        await items.change(tx, newcomer, **_CONFIRMED)
        await _supersede(tx, existing, newcomer)
    elif answer.resolution != pb.RESOLUTION_MERGE:
        await items.retire(tx, newcomer, existing, newcomer.time)
        if answer.resolution == pb.RESOLUTION_KEEP_EXISTING:
            await items.change(tx, existing, **_CONFIRMED)
    elif answer.statement.strip():
        offer = _restated(existing, answer.statement, await items.segments_of(tx, existing, newcomer))
        merged = await items.create(tx, conflict.tenant, offer, merged=True, overrides=existing.overrides)
        await items.retire(tx, newcomer, merged, newcomer.time)
        await _supersede(tx, existing, merged)
        return [merged.entry]
    else:
        for side in (existing, newcomer):
            await items.change(tx, side, **_CONFIRMED)
    return []


async def _supersede(tx: AsyncConnection, old: AnyRow, new: AnyRow) -> None:
    """Questions about the old item are moot."""
    await items.retire(tx, old, new, new.time)
    for conflict in await conflicts.open_over(tx, [old.entry]):
        await resolve(tx, conflict, ResolveConflictRequest(resolution=pb.RESOLUTION_DISMISS))


def _restated(item: AnyRow, statement: str, segments: list[int]) -> Offer:
    claim = pb.Claim(
        kind=item.kind, subject=item.subject, statement=statement, confidence=1, importance=item.importance
    )
    return Offer(claim, item.scope, pb.BASIS_CONFIRMED, datetime.now(UTC), segments)
