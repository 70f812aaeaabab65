"""Sends the announcements in the outbox (waits and turn endings) to contacts, in order and at least once."""

import contextlib

from sqlalchemy import delete, select

from retinue.api.contacts.v1.admission_pb2 import AnnounceRecordRequest
from retinue.api.sessions.v1.journal_pb2 import Provenance
from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.clients.peers import Peers
from retinue.core.errors import DataLoss, NotFound
from retinue.core.text import head_and_tail
from retinue.runtime.background import Background
from retinue.sessions.dispatch import store as dispatch_store
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.store import Journals
from retinue.sessions.tables import announcements

REPLY_CHARACTERS = 200_000


class Announcer:
    def __init__(
        self, journals: Journals, peers: Peers, background: Background, sweep_seconds: float
    ) -> None:
        self._journals, self._peers, self._background = journals, peers, background
        background.repeat(self._sweep, sweep_seconds)

    def committed(self, journal: Journal) -> None:
        if journal.announcements:
            self._background.start(self._deliver_pending(journal.tenant, journal.root.id))

    async def _sweep(self) -> None:
        rows = await dispatch_store.claim_announcements(self._journals.database)
        for tenant, session in dict.fromkeys((row.tenant, row.session) for row in rows):
            await self._deliver_pending(tenant, session)

    async def _deliver_pending(self, tenant: str, name: str) -> None:
        database, key = self._journals.database, dict(tenant=tenant, session=name)
        async with database.connection() as connection:
            pending = sorted(await connection.scalars(select(announcements.c.seq).filter_by(**key)))
        for seq in pending:
            with contextlib.suppress(NotFound):
                await self._announce(tenant, await self._journals.get(tenant, name), seq)
            async with database.connection() as connection:
                await connection.execute(delete(announcements).filter_by(seq=seq, **key))

    async def _announce(self, tenant: str, session: Session, seq: int) -> None:
        (record,) = await self._journals.read(tenant, session.id, seq - 1, seq)
        request = AnnounceRecordRequest(session=session, record=record)
        if sender := await self._sender(tenant, session, record.turn):
            request.sender.CopyFrom(sender)
            if record.turn_ended.answer.HasField("stored"):
                # If the stored answer is lost, send its first lines, which the record keeps.
                with contextlib.suppress(DataLoss, NotFound):
                    answer = await self._peers.content(tenant).text(record.turn_ended.answer)
                    request.record.turn_ended.answer.value = head_and_tail(answer, REPLY_CHARACTERS)
        await self._peers.admission(tenant).AnnounceRecord(request)

    async def _sender(self, tenant: str, session: Session, turn: int) -> Provenance | None:
        """None if the turn was started through the API, since its answer must not go to the chat."""
        if not session.channel_type:
            return None
        first, _ = await self._journals.turn_range(tenant, session, turn)
        (message,) = await self._journals.read(tenant, session.id, first, first + 1)
        return message.provenance if message.provenance.contact_channel else None
