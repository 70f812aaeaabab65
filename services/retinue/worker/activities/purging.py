"""The activity that takes every service through one phase of a purge. A new service joins it here."""

from retinue.api.common.v1.purge_pb2 import PurgePhase
from retinue.api.contacts.v1.admission_pb2 import PurgeOutboxRequest
from retinue.api.content.v1.content_pb2 import PurgeContentRequest
from retinue.api.execution.v1.execution_pb2 import PurgeLedgerRequest
from retinue.api.memory.v1.recall_pb2 import PurgeMemoryRequest
from retinue.api.sessions.v1.turns_pb2 import PurgeJournalRequest
from retinue.clients.peers import Peers
from retinue.worker.activities.journals import Journals
from retinue.worker.domain.signatures import Purge


class Purging:
    def __init__(self, peers: Peers, journals: Journals) -> None:
        self._peers, self._journals = peers, journals

    async def purge(self, task: Purge) -> str:
        tenant, session, phase = (
            task.ref.tenant,
            task.ref.session,
            PurgePhase.Value(f"PURGE_PHASE_{task.phase.upper()}"),
        )
        self._journals.forget(tenant, session)
        await self._peers.recall(tenant).PurgeMemory(PurgeMemoryRequest(session=session, phase=phase))
        await self._peers.execution(tenant).PurgeLedger(PurgeLedgerRequest(session=session, phase=phase))
        await self._peers.admission(tenant).PurgeOutbox(PurgeOutboxRequest(session=session, phase=phase))
        await self._peers.content(tenant).rpc.PurgeContent(PurgeContentRequest(session=session, phase=phase))
        # Sessions goes last, since its erasing tells callers that the purge is over.
        await self._peers.turns(tenant).PurgeJournal(PurgeJournalRequest(session=session, phase=phase))
        return task.phase
