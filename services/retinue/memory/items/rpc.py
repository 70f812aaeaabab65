"""The handlers for items and their conflicts."""

from datetime import UTC, datetime

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1.values_pb2 import BASIS_CONFIRMED, Item
from retinue.core.ids import id_for_request
from retinue.memory import tables
from retinue.memory.database import within_reach, write_transaction
from retinue.memory.handlers import Handlers
from retinue.memory.items import conflicts, revisions, store
from retinue.memory.items.claims import Proposal
from retinue.memory.messages import store as message_store
from retinue.memory.messages.chunking import check_time
from retinue.memory.visibility import main_scope, project_scopes
from retinue.runtime.auth.caller import Caller
from retinue.runtime.database.paging import page

MAX_REPLACED, MAX_SOURCES = 100, 20


class ItemHandlers(Handlers):
    async def AddItem(self, request: pb.AddItemRequest, caller: Caller) -> pb.AddItemResponse:
        self.require_enabled()
        check_time(request.valid_from.seconds, request.valid_from.nanos, "valid_from")
        tenant, user = caller.tenant, request.user
        (scope,) = project_scopes(request.project, user) or (main_scope(user),)
        since = request.valid_from.ToDatetime(UTC) if request.HasField("valid_from") else datetime.now(UTC)
        owner = f"{tenant} {user}" if user else tenant
        item_id = id_for_request(store.ID_PREFIX, owner, request.request_id)
        async with write_transaction(self.database, tenant, user) as tx:
            if request.claim.related_item:
                await revisions.get_public_item(tx, tenant, user, request.claim.related_item)
            if existing := await store.find(tx, tenant, tables.items.c.id == item_id):
                entry = existing[0].entry
            else:
                proposal = Proposal(request.claim, scope, BASIS_CONFIRMED, since)
                entry = await revisions.add_claim(tx, tenant, proposal, self.settings, item_id)
            item = await _load_item(tx, tenant, entry)
        await self.vectors.embed_new(tenant, [entry])
        return pb.AddItemResponse(item=item)

    async def ListItems(self, request: pb.ListItemsRequest, caller: Caller) -> pb.ListItemsResponse:
        query = store.owned_by(caller.tenant, request.user).where(store.IS_PUBLIC)
        for column, wanted in ((tables.items.c.status, request.status), (tables.items.c.kind, request.kind)):
            query = query.where(column == wanted) if wanted else query
        async with self.database.connection() as connection:
            rows, token = await page(connection, query, tables.items.c.entry, request, newest_first=True)
            return pb.ListItemsResponse(
                items=await store.with_sources(connection, rows), next_page_token=token
            )

    async def GetItem(self, request: pb.GetItemRequest, caller: Caller) -> pb.GetItemResponse:
        async with self.database.connection() as connection:
            row = await revisions.get_public_item(connection, caller.tenant, request.user, request.id)
            earlier = await store.replaced_by(connection, row, MAX_REPLACED)
            item, *replaced = await store.with_sources(connection, [row, *earlier])
            cited = await message_store.of_messages(
                connection, caller.tenant, row.user, item.sources[-MAX_SOURCES:]
            )
        shown = [each for each in cited if each.part == 0 and each.scope == main_scope(row.user)]
        segments = [message_store.segment_of(each, each.scope) for each in shown]
        return pb.GetItemResponse(item=item, user=row.user, replaced=replaced, segments=segments)

    async def CorrectItem(self, request: pb.CorrectItemRequest, caller: Caller) -> pb.CorrectItemResponse:
        self.require_enabled()
        async with write_transaction(self.database, caller.tenant, request.user) as tx:
            entry = await revisions.correct(tx, caller.tenant, request.user, request.id, request.statement)
            item = await _load_item(tx, caller.tenant, entry)
        await self.vectors.embed_new(caller.tenant, [entry])
        return pb.CorrectItemResponse(item=item)

    async def ListConflicts(
        self, request: pb.ListConflictsRequest, caller: Caller
    ) -> pb.ListConflictsResponse:
        query = select(tables.conflicts).filter_by(tenant=caller.tenant, user=request.user)
        query = query.where(conflicts.IS_PUBLIC)
        query = query if request.include_resolved else query.where(conflicts.IS_OPEN)
        async with self.database.connection() as connection:
            rows, token = await page(
                connection, query, tables.conflicts.c.ordinal, request, newest_first=False
            )
            found = await conflicts.to_protos(connection, caller.tenant, rows)
        return pb.ListConflictsResponse(conflicts=found, next_page_token=token)

    async def ResolveConflict(
        self, request: pb.ResolveConflictRequest, caller: Caller
    ) -> pb.ResolveConflictResponse:
        reachable = conflicts.IS_PUBLIC & within_reach(tables.conflicts, request.user)
        async with write_transaction(self.database, caller.tenant, request.user) as tx:
            row = await conflicts.get(tx, caller.tenant, request.id, reachable)
            new_entries = await revisions.resolve(tx, row, request)
            (conflict,) = await conflicts.to_protos(tx, caller.tenant, [row])
        await self.vectors.embed_new(caller.tenant, new_entries)
        conflict.resolution = request.resolution
        return pb.ResolveConflictResponse(conflict=conflict)


async def _load_item(tx: AsyncConnection, tenant: str, entry: int) -> Item:
    return (await store.with_sources(tx, await store.find(tx, tenant, tables.items.c.entry == entry)))[0]
