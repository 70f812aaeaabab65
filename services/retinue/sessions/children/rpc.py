"""The handlers that start a child session and send it messages."""

import secrets
from datetime import UTC

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record
from retinue.api.sessions.v1.turns_pb2 import StartChildRequest, StartChildResponse, TurnSnapshot
from retinue.core.errors import NotFound, ResourceExhausted
from retinue.core.ids import derived_id
from retinue.runtime.auth.caller import Caller
from retinue.sessions.children import setup
from retinue.sessions.journal import inputs, roots
from retinue.sessions.journal.appending import first_rows
from retinue.sessions.journal.intake import Intake
from retinue.sessions.journal.quota_queue import open_for_message
from retinue.sessions.journal.store import Journals
from retinue.sessions.turns import inbox
from retinue.sessions.turns import store as turn_store


class ChildHandlers:
    def __init__(self, journals: Journals, intake: Intake, max_waiting: int) -> None:
        self._journals, self._intake, self._max_waiting = journals, intake, max_waiting

    async def StartChild(self, request: StartChildRequest, caller: Caller) -> StartChildResponse:
        tenant, key = caller.tenant, request.key
        child_id = setup.child_id(key.session, key.turn, request.errand)
        child = await self._journals.find_created(tenant, child_id, b"")
        if child is None or child.last_turn == child.errand.inherited_turns:
            child = await self._start(tenant, request, child)
        elif child.active_turn:
            # Its workflow may have been terminated.
            await turn_store.schedule_check(self._journals.database, tenant, child.id)
        if child.active_turn:
            return StartChildResponse(child=child)
        own_turns = range(child.errand.inherited_turns + 1, child.last_turn + 1)
        async with self._journals.open(tenant, child.id) as journal:
            return StartChildResponse(child=child, ends=await turn_store.turn_endings(journal, own_turns))

    async def MessageChild(self, request: pb.MessageChildRequest, caller: Caller) -> pb.MessageChildResponse:
        try:
            outcome = await self._deliver(request, caller)
        except (NotFound, ResourceExhausted) as error:
            if error.reason not in ("SESSION_NOT_FOUND", "QUEUE_FULL"):
                raise
            outcome = "not_found" if isinstance(error, NotFound) else "queue_full"
        return pb.MessageChildResponse(outcome=outcome)

    async def _start(
        self, tenant: str, request: StartChildRequest, existing: pb.Session | None
    ) -> pb.Session:
        async with self._journals.open(tenant, request.key.session) as parent:
            roots.require_running(parent.root, request.key.turn)
            turn = await turn_store.read_row(parent)
        snapshot, root = TurnSnapshot.FromString(turn.snapshot), setup.child_root(parent.root, request)
        sender = setup.child_sender(snapshot)
        message = inputs.task_message(derived_id("msg_", root.id), request.task)
        as_of = snapshot.definitions_time.ToDatetime(UTC)
        await self._intake.prepare_message(tenant, root, message, sender, as_of)
        if existing is None:
            records = await self._first_records(tenant, request, snapshot)
            root.errand.inherited_turns = max((each.turn for each in records), default=0)
            await self._intake.prepare_records(tenant, root.id, records, sender)
            await self._journals.create(tenant, root, b"", [first_rows(root, records)])
        async with self._journals.open(tenant, root.id) as journal:
            if journal.root.last_turn == journal.root.errand.inherited_turns:
                roots.require_running((await journal.lock_parent()).root, request.key.turn)
                options = setup.child_options(pb.TurnOptions.FromString(turn.options))
                await inbox.start_turn(journal, message, options, as_of)
        return journal.root

    async def _first_records(
        self, tenant: str, request: StartChildRequest, snapshot: TurnSnapshot
    ) -> list[Record]:
        parent = request.key.session
        if request.HasField("continues"):
            turn = request.continues.turn or request.key.turn
            # In a backtest, the earlier turns' children are those of the recorded session.
            owner = snapshot.scratch.source if turn < request.key.turn else ""
            name = setup.child_id(owner or parent, turn, request.continues)
            # There is none if a filter blocked that node's prompt.
            if earlier := await self._journals.find_created(tenant, name, b""):
                journal = self._journals.scan(tenant, name, 0, earlier.head_seq)
                return [each async for each in journal if not each.state_change.closed]
            if request.continues.turn:
                message = "that conversation stayed with the session from which this one was copied"
                raise NotFound(f"{message}; delegate the task again", "CHILD_NOT_FOUND")
        records = setup.agent_knowledge_records(snapshot) if request.agent_knowledge else []
        for seq in request.knowledge_seqs:
            records += await self._journals.read(tenant, parent, seq - 1, seq)
        return records

    async def _deliver(self, request: pb.MessageChildRequest, caller: Caller) -> str:
        root = await self._journals.get(caller.tenant, request.session)
        if not root.parent:
            return "not_found"
        submission = pb.SubmitMessageRequest(text=request.text, when_busy=pb.BUSY_MODE_STEER)
        name = derived_id("msg_", root.id, request.request_id or secrets.token_hex())
        message = inputs.user_message(name, submission)
        agent = await self._intake.prepare_message(caller.tenant, root, message, Provenance())
        async with open_for_message(self._journals, caller.tenant, root.id) as journal:
            if await inbox.earlier_response(journal, message, submission):
                return "delivered"
            if not journal.root.active_turn or (root.errand.node and agent.HasField("graph")):
                return "terminal"
            turn = await turn_store.read_row(journal)
            message.provenance.CopyFrom(Provenance(trust=turn.trust, actor=caller.subject, channel="api"))
            await inbox.submit(journal, message, submission, self._max_waiting, turn.options)
        return "delivered"
