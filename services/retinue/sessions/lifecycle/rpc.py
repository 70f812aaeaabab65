"""The handlers of SessionService that create, copy, describe, clear and close a session."""

import hashlib
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import IO

from retinue.api.execution.v1.rewinds_pb2 import CopyWorkspaceRequest
from retinue.api.execution.v1.workspaces_pb2 import DeleteWorkspaceRequest, GetWorkspaceRequest
from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Record, StateChange
from retinue.clients.content import CHUNK_BYTES
from retinue.clients.peers import Peers
from retinue.core import scopes
from retinue.core.errors import AlreadyExists, FailedPrecondition, NotFound, ResourceExhausted
from retinue.runtime.auth.caller import Caller
from retinue.runtime.offloading import offload
from retinue.sessions.agents import store as agent_store
from retinue.sessions.approvals.readers import find_readable
from retinue.sessions.checkpoints import store as checkpoint_store
from retinue.sessions.feedback import store as feedback_store
from retinue.sessions.journal import inputs, roots
from retinue.sessions.journal.appending import Rows, first_rows
from retinue.sessions.journal.intake import Intake, caller_provenance
from retinue.sessions.journal.store import Journals
from retinue.sessions.lifecycle import history, transfer
from retinue.sessions.lifecycle.long_payloads import LongPayloads, export_lines
from retinue.sessions.lifecycle.spools import DiskShare, RecordSpool, Spool
from retinue.sessions.rewinds.planner import Planner
from retinue.sessions.tenants.store import new_session_id
from retinue.sessions.waits import store as wait_store


class CreationHandlers:
    def __init__(self, journals: Journals, intake: Intake, peers: Peers, planner: Planner) -> None:
        self._journals, self._intake, self._peers, self._planner = journals, intake, peers, planner

    async def CreateSession(
        self, request: pb.CreateSessionRequest, caller: Caller
    ) -> pb.CreateSessionResponse:
        async with DiskShare(caller.tenant) as disk:
            records = await _spool(_first_records(request), disk.file(), request.ByteSize())
            await self._check_workspace(request.options, caller)
            session = await self._create(
                caller, request.request_id, inputs.digest(request), request.options, records, disk
            )
        return pb.CreateSessionResponse(session=session)

    async def ForkSession(self, request: pb.ForkSessionRequest, caller: Caller) -> pb.ForkSessionResponse:
        source = await self._journals.get(caller.tenant, request.session)
        finished = source.last_turn - 1 if source.active_turn else source.last_turn
        last = request.after_turn if request.HasField("after_turn") else finished
        if last > finished:
            raise FailedPrecondition(
                f"turn {last} of {roots.display_name(source)} has not ended", "TURN_NOT_ENDED"
            )
        roots.require_no_rewind(source)
        roots.require_real(source)
        if request.HasField("after_turn"):
            await self._planner.require_kept(caller.tenant, source, last)
        options = roots.options_of(source)
        options.name, options.workspace = request.name, "" if request.copy_workspace else source.workspace
        digest = inputs.digest(request) + source.id.encode()
        request_id = request.request_id or secrets.token_hex()
        async with DiskShare(caller.tenant) as disk:
            records = RecordSpool(disk.file())
            async for record in self._journals.scan(caller.tenant, source.id, 0, source.head_seq):
                if record.turn > last or record.state_change.closed:
                    break
                records.add(record)
                await disk.grow_to(records.size)
                if record.HasField("turn_ended") and record.turn == request.after_turn:
                    break
            if request.copy_workspace:
                copy = await self._planner.plan_copy(
                    caller, source, last, as_it_ended=request.HasField("after_turn")
                )
                await disk.enter_async_context(self._own_copy(caller, request_id, digest, options, copy))
            session = await self._create(caller, request_id, digest, options, records, disk)
        await checkpoint_store.copy_to_fork(self._journals.database, caller.tenant, source.id, session.id)
        return pb.ForkSessionResponse(session=session)

    async def ImportSession(
        self, pieces: AsyncIterator[pb.ImportSessionRequest], caller: Caller
    ) -> pb.ImportSessionResponse:
        first = await anext(pieces, pb.ImportSessionRequest())
        await self._check_workspace(first.options, caller)
        async with DiskShare(caller.tenant) as disk:
            upload = disk.file()
            digest = await _receive(first, pieces, upload, disk) + inputs.digest(first.options)
            long_payloads = LongPayloads(disk.file(), self._journals.settings.sessions.inline_bytes)
            options, unread = await offload(transfer.read_file, upload, long_payloads.set_aside)
            records = await _spool(unread, disk.file())
            kept_type = options.type if options.type == pb.SESSION_TYPE_PRIVATE else None
            options.MergeFrom(first.options)
            options.type = kept_type or options.type
            if first.options.agent:
                records.handed_to = ""
            session = await self._create(
                caller, first.request_id, digest, options, records, disk, long_payloads
            )
        return pb.ImportSessionResponse(session=session)

    async def ExportSession(
        self, request: pb.ExportSessionRequest, caller: Caller
    ) -> AsyncIterator[pb.ExportSessionResponse]:
        root = await self._journals.get(caller.tenant, request.session)
        async with self._journals.database.connection() as connection:
            feedback = await feedback_store.of_session(connection, caller, root.id)
        content, unsent = self._peers.content(caller.tenant), bytearray(transfer.header_line(root, feedback))
        after = 0
        while records := await self._journals.read(caller.tenant, root.id, after, root.head_seq):
            after = records[-1].seq
            async for piece in export_lines(records, content):
                unsent += piece
                while len(unsent) > CHUNK_BYTES:
                    yield pb.ExportSessionResponse(chunk=bytes(unsent[:CHUNK_BYTES]))
                    del unsent[:CHUNK_BYTES]
        yield pb.ExportSessionResponse(chunk=bytes(unsent))

    @asynccontextmanager
    async def _own_copy(
        self,
        caller: Caller,
        request_id: str,
        digest: bytes,
        options: pb.SessionOptions,
        copy: CopyWorkspaceRequest,
    ) -> AsyncIterator[None]:
        """Copy the files before the fork exists, so that no turn meets half. A refusal deletes them."""
        tenant = caller.tenant
        copy.session = await new_session_id(self._journals.database, tenant, options.user, request_id)
        root = roots.new_root(copy.session, options)
        if await self._journals.find_created(tenant, root.id, digest):
            yield
            return
        await self._journals.require_free_name(tenant, root)
        try:
            await self._peers.execution(tenant).CopyWorkspace(copy)
            yield
        except (AlreadyExists, FailedPrecondition, NotFound) as error:
            # In these two cases the id is that of another fork, whose files must stay.
            if error.reason not in ("REQUEST_ID_REUSED", "SESSION_PURGED"):
                with suppress(NotFound):
                    await self._peers.workspaces(tenant).DeleteWorkspace(
                        DeleteWorkspaceRequest(workspace=root.workspace)
                    )
            raise

    async def _check_workspace(self, options: pb.SessionOptions, caller: Caller) -> None:
        if options.workspace:
            caller.require(scopes.WORKSPACES)
            await self._peers.workspaces(caller.tenant).GetWorkspace(
                GetWorkspaceRequest(workspace=options.workspace)
            )

    async def _check_agent(self, tenant: str, reference: str) -> None:
        async with self._journals.database.connection() as connection:
            await agent_store.require_usable(connection, tenant, reference)

    async def _create(
        self,
        caller: Caller,
        request_id: str,
        digest: bytes,
        options: pb.SessionOptions,
        records: RecordSpool,
        disk: DiskShare,
        long_payloads: LongPayloads | None = None,
    ) -> pb.Session:
        session_id = await new_session_id(self._journals.database, caller.tenant, options.user, request_id)
        root = roots.new_root(session_id, options)
        root.handed_to = records.handed_to
        for agent in {root.agent, roots.active_agent(root)}:
            await self._check_agent(caller.tenant, agent)
        if not records.size:
            return await self._journals.create(caller.tenant, root, digest, [])
        # Content is retained before the root exists, so first check for what would make creation fail.
        if existing := await self._journals.find_created(caller.tenant, root.id, digest):
            return existing
        await self._journals.require_free_name(caller.tenant, root)
        sender = caller_provenance(caller, "import")
        # The rows are made first, so that the transaction waits for no thread and no other service.
        rows = Spool[Rows](disk.file())
        for batch in records.batches():
            if long_payloads:
                await long_payloads.store(batch, self._peers.content(caller.tenant), root.id)
            await self._intake.prepare_records(caller.tenant, root.id, batch, sender, records.size)
            rows.write(await offload(first_rows, root, batch, size=records.size))
        return await self._journals.create(caller.tenant, root, digest, rows)


def _first_records(request: pb.CreateSessionRequest) -> Iterator[Record]:
    yield from history.from_messages(
        (f"history[{index}]", each) for index, each in enumerate(request.history)
    )
    for given in request.knowledge:
        yield from inputs.knowledge(given)


async def _spool(unread: Iterator[Record], file: IO[bytes], size: int | None = None) -> RecordSpool:
    records = RecordSpool(file)
    while await offload(records.add_some, unread, size=size):
        pass
    return records


async def _receive(
    first: pb.ImportSessionRequest,
    rest: AsyncIterator[pb.ImportSessionRequest],
    file: IO[bytes],
    disk: DiskShare,
) -> bytes:
    """Write an upload to `file`, and leave that ready to be read. Returns its digest."""
    digest = hashlib.sha256()
    piece: pb.ImportSessionRequest | None = first
    while piece is not None:
        chunk = piece.chunk
        if file.tell() + len(chunk) > transfer.MAX_IMPORT_BYTES:
            raise ResourceExhausted("the file is over the import limit of 256 MiB", "IMPORT_TOO_LARGE")
        await disk.grow_to(file.tell() + len(chunk))
        file.write(chunk)
        digest.update(chunk)
        piece = await anext(rest, None)
    file.seek(0)
    return digest.digest()


ChangeRequest = pb.AddKnowledgeRequest | pb.ClearSessionRequest


class LifecycleHandlers:
    def __init__(self, journals: Journals, intake: Intake) -> None:
        self._journals, self._intake = journals, intake

    async def GetSession(self, request: pb.GetSessionRequest, caller: Caller) -> pb.GetSessionResponse:
        return pb.GetSessionResponse(
            session=(await find_readable(self._journals, caller, request.session)).root
        )

    async def ListSessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        return await self._journals.list(caller.tenant, request, caller.agents)

    async def AddKnowledge(self, request: pb.AddKnowledgeRequest, caller: Caller) -> pb.AddKnowledgeResponse:
        records = await offload(inputs.knowledge, request.knowledge, size=request.ByteSize())
        session = await self._append_once(request, caller, records)
        return pb.AddKnowledgeResponse(session=session)

    async def ClearSession(self, request: pb.ClearSessionRequest, caller: Caller) -> pb.ClearSessionResponse:
        change = StateChange(transcript_cleared=request.transcript, knowledge_cleared=request.knowledge)
        session = await self._append_once(request, caller, [Record(state_change=change)])
        return pb.ClearSessionResponse(session=session)

    async def CloseSession(self, request: pb.CloseSessionRequest, caller: Caller) -> pb.CloseSessionResponse:
        async with self._journals.open(caller.tenant, request.session) as journal:
            if journal.root.status != pb.SESSION_STATUS_CLOSED:
                roots.require_revision(journal.root, request)
                roots.require_idle(journal.root)
                await wait_store.require_none_pending(journal)
                journal.append(
                    Record(provenance=caller_provenance(caller), state_change=StateChange(closed=True))
                )
        return pb.CloseSessionResponse(session=journal.root)

    async def _append_once(
        self, request: ChangeRequest, caller: Caller, records: Sequence[Record]
    ) -> pb.Session:
        """Append the record, if there is one. The request id is its idempotency key."""
        session = (await self._journals.get(caller.tenant, request.session)).id
        await self._intake.prepare_records(caller.tenant, session, records, caller_provenance(caller))
        key = request.request_id and f"request/{request.request_id}"
        async with self._journals.open(caller.tenant, session) as journal:
            if earlier := (await journal.records_by_key([key])).get(key):
                inputs.require_same_request(
                    [_requested_change(earlier)], [_requested_change(record) for record in records]
                )
            else:
                roots.require_revision(journal.root, request)
                roots.require_open(journal.root)
                roots.require_idle(journal.root)
                for record in records:
                    journal.append(record, key)
        return journal.root


def _requested_change(record: Record) -> tuple[object, object]:
    return record.knowledge, record.state_change
