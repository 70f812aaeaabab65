"""Tells memory of a turn that has just started, so that its recall begins beside its workflow."""

import asyncio
import contextlib

from retinue.api.memory.v1.recall_pb2 import Audience, PrepareRecallRequest
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN, Record
from retinue.api.sessions.v1.sessions_pb2 import SESSION_TYPE_PRIVATE, Session
from retinue.clients.peers import Peers
from retinue.core.errors import RetinueError
from retinue.core.journal.records import text_of
from retinue.core.labels import is_shared
from retinue.core.text import RECALL_QUERY_CHARACTERS, head_and_tail
from retinue.runtime.background import Background
from retinue.sessions.journal.appending import Journal

CALL_SECONDS = 1


class RecallStarter:
    def __init__(self, peers: Peers, background: Background) -> None:
        self._peers, self._background = peers, background

    def committed(self, journal: Journal) -> None:
        settings = journal.settings.memory
        if journal.started_turn and settings.enabled and settings.recall:
            self._background.start(self._announce(journal.tenant, journal.root, journal.started_turn))

    async def _announce(self, tenant: str, root: Session, message: Record) -> None:
        if not (request := _request_for(root, message)):
            return
        # The worker's own call does the work if this one is lost, and reports an outage.
        with contextlib.suppress(RetinueError, TimeoutError):
            async with asyncio.timeout(CALL_SECONDS):
                await self._peers.recall(tenant).PrepareRecall(request)


def _request_for(root: Session, message: Record) -> PrepareRecallRequest | None:
    """None if the turn will not recall, or if some of its text is in the content store."""
    parts, trust = message.user_message.parts, message.provenance.trust
    may_read = trust == TRUST_CLASS_GUARDIAN and not is_shared(root.labels) and not root.HasField("scratch")
    if not may_read or any(part.text.HasField("stored") for part in parts):
        return None
    private = root.type == SESSION_TYPE_PRIVATE
    audience = Audience(session=root.id, turn=message.turn, trust=trust, private=private, user=root.user)
    query = head_and_tail(text_of(parts), RECALL_QUERY_CHARACTERS)
    return PrepareRecallRequest(audience=audience, message=query)
