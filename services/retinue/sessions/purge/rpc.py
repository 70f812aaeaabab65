"""The handlers that purge a session: a caller seals it, and the worker's workflow finishes the purge."""

import contextlib

from retinue.api.common.v1.purge_pb2 import PURGE_PHASE_ERASE
from retinue.api.memory.v1.recall_pb2 import FindSessionMemoryRequest
from retinue.api.sessions.v1.sessions_pb2 import PurgeSessionRequest, PurgeSessionResponse
from retinue.api.sessions.v1.turns_pb2 import PurgeJournalRequest, PurgeJournalResponse
from retinue.clients.peers import Peers
from retinue.core.errors import Aborted, NotFound
from retinue.core.ids import SESSION_ID
from retinue.core.workflows import SessionRef
from retinue.runtime.auth.caller import Caller
from retinue.sessions.dispatch.dispatcher import Dispatcher
from retinue.sessions.journal import roots
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.roots import require_top_level
from retinue.sessions.journal.store import Journals
from retinue.sessions.purge import store as purge_store
from retinue.sessions.purge.scratch import ScratchPurges
from retinue.sessions.schedules import store as schedule_store


class PurgeHandlers:
    def __init__(self, journals: Journals, dispatcher: Dispatcher, peers: Peers) -> None:
        self._journals, self._database = journals, journals.database
        self._dispatcher, self._peers = dispatcher, peers
        self._scratch = ScratchPurges(journals, dispatcher)

    async def PurgeSession(self, request: PurgeSessionRequest, caller: Caller) -> PurgeSessionResponse:
        tenant, session = caller.tenant, request.session
        try:
            async with self._journals.open(tenant, session) as journal:
                roots.require_revision(journal.root, request)
                require_top_level(journal.root, "purge that session")
                roots.require_idle(journal.root)
                await purge_store.seal(journal)
            session = journal.root.id
        except NotFound:
            tombstone = await purge_store.find_tombstone(self._database, tenant, session)
            if tombstone and not tombstone.keeps_memory:
                return PurgeSessionResponse(id=session, erased=tombstone.erased)
            if not tombstone and not await self._is_in_memory(tenant, session):
                raise
            await purge_store.include_memory(self._database, tenant, session)
        self._dispatcher.purged(SessionRef(tenant, session))
        return PurgeSessionResponse(id=session)

    async def PurgeJournal(self, request: PurgeJournalRequest, caller: Caller) -> PurgeJournalResponse:
        tenant, session = caller.tenant, request.session
        tombstone = await purge_store.find_tombstone(self._database, tenant, session)
        if tombstone is None:
            raise NotFound(f"no session {session} is being purged", "SESSION_NOT_FOUND")
        if request.phase == PURGE_PHASE_ERASE:
            if not await purge_store.others_are_erased(self._database, tombstone, parent=session):
                raise Aborted(f"the children of {session} are still being erased", "CHILDREN_REMAIN")
            await schedule_store.require_removed(self._database, tenant, session=session)
            await purge_store.erase(self._database, tenant, session, kept_memory=request.kept_memory)
            return PurgeJournalResponse()
        await self._seal_children(tombstone)
        await self._scratch.of_source(tenant, session)
        scope = PurgeJournalResponse(keep_memory=tombstone.keeps_memory)
        if tombstone.deletes_workspace:
            scope.unused_workspace = tombstone.workspace
            scope.workspace_in_purge = not await purge_store.others_are_erased(
                self._database, tombstone, workspace=tombstone.workspace
            )
        return scope

    async def _is_in_memory(self, tenant: str, session: str) -> bool:
        """An expired session's memories can outlive its tombstone."""
        if not SESSION_ID.fullmatch(session):
            return False
        return (
            await self._peers.recall(tenant).FindSessionMemory(FindSessionMemoryRequest(session=session))
        ).found

    async def _seal_children(self, parent: AnyRow) -> None:
        async with self._database.connection() as connection:
            found = await purge_store.unsealed_children(connection, parent.tenant, parent.session)
        for child in found:
            with contextlib.suppress(NotFound):
                async with self._journals.open(parent.tenant, child) as journal:
                    await purge_store.seal(journal, workspace=parent.workspace)
            self._dispatcher.purged(SessionRef(parent.tenant, child))
