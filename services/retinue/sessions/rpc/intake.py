"""Readying what a caller sent for the journal, before any lock is taken."""

from collections.abc import Sequence

from google.protobuf.message import Message

from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN, Provenance, Record
from retinue.clients.peers import Peers
from retinue.runtime.tokens import Caller


def provenance(caller: Caller, channel: str = "api") -> Provenance:
    return Provenance(trust=TRUST_CLASS_GUARDIAN, actor=caller.subject, channel=channel)


class Intake:
    def __init__(self, peers: Peers, inline_bytes: int) -> None:
        self._peers, self._inline_bytes = peers, inline_bytes

    async def accept(self, tenant: str, session: str, records: Sequence[Record], sender: Provenance) -> None:
        """Stamp records with their sender, hold what they refer to, and move out what is large."""
        await self._peers.content(tenant).retain(records, session)
        for record in records:
            if not record.HasField("provenance"):
                record.provenance.CopyFrom(sender)
        await self.spill(tenant, session, records)

    async def spill(self, tenant: str, session: str, records: Sequence[Record]) -> None:
        for record in records:
            if self.is_large(record):
                await self._peers.content(tenant).spill(record, session, self._inline_bytes)

    def is_large(self, message: Message) -> bool:
        return message.ByteSize() > self._inline_bytes
