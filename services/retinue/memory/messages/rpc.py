"""The handlers that add and list messages."""

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.memory.database import write_transaction
from retinue.memory.handlers import Handlers
from retinue.memory.messages import store
from retinue.memory.messages.chunking import check_messages
from retinue.memory.tables import entries, partitions
from retinue.memory.visibility import PartitionKind, main_scope
from retinue.runtime.auth.caller import Caller
from retinue.runtime.database.paging import page
from retinue.runtime.offloading import offload


class MessageHandlers(Handlers):
    async def AddMessages(self, request: pb.AddMessagesRequest, caller: Caller) -> pb.AddMessagesResponse:
        self.require_enabled()
        check_messages(request.messages)
        prepared = await offload(store.prepare, request.messages, size=request.ByteSize())
        scope = main_scope(request.user)
        async with write_transaction(self.database, caller.tenant, request.user) as tx:
            added, ids = await store.add(tx, caller.tenant, scope, request.conversation, prepared)
        return pb.AddMessagesResponse(added=added, degraded=await self.vectors.embed_new(caller.tenant, ids))

    async def ListSegments(self, request: pb.ListSegmentsRequest, caller: Caller) -> pb.ListSegmentsResponse:
        query = store.owned_by(caller.tenant, request.user)
        query = query.where(partitions.c.scope == main_scope(request.user))
        if request.conversation:
            query = query.where(entries.c.conversation == request.conversation)
        if request.trusted_only:
            query = query.where(partitions.c.holds == PartitionKind.TRUSTED.value)
        async with self.database.connection() as connection:
            rows, token = await page(
                connection, query, entries.c.id, request, newest_first=request.newest_first
            )
        found = [store.segment_of(row, row.scope) for row in rows]
        return pb.ListSegmentsResponse(segments=found, next_page_token=token)
