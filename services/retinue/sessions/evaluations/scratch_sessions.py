"""Making a case's scratch session, and starting its turns. Every step is safe to repeat."""

from sqlalchemy import literal, select, update
from sqlalchemy.dialects.postgresql import insert

from retinue.api.execution.v1.rewinds_pb2 import CopyWorkspaceRequest
from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.agent_tests_pb2 import TestCase
from retinue.api.sessions.v1.evaluations_pb2 import StartEvaluationRequest
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record
from retinue.clients.peers import Peers
from retinue.core.agent_tests.cases import start_time
from retinue.sessions.checkpoints import store as checkpoint_store
from retinue.sessions.evaluations import written_cases
from retinue.sessions.journal import roots
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.intake import Intake
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.store import Journals
from retinue.sessions.manifests import store as manifest_store
from retinue.sessions.rewinds.planner import Planner
from retinue.sessions.tables import inbox as inbox_table
from retinue.sessions.tables import records
from retinue.sessions.tables import roots as roots_table
from retinue.sessions.turns import inbox


class ScratchSessions:
    """`case` is a row of `evaluation_cases`, and `request` is its evaluation's."""

    def __init__(self, journals: Journals, intake: Intake, planner: Planner, peers: Peers) -> None:
        self._journals, self._intake, self._planner, self._peers = journals, intake, planner, peers

    async def create(self, case: AnyRow, request: StartEvaluationRequest) -> None:
        await (self._create_for_backtest if case.session else self._create_for_test)(case, request)

    async def start_turn(self, case: AnyRow, request: StartEvaluationRequest, number: int) -> None:
        root = await self._journals.get(case.tenant, case.scratch)
        if root.last_turn >= number:
            return
        message, options = (
            await self._recorded_input(case)
            if case.session
            else written_cases.turn_input(case.scratch, TestCase.FromString(case.test), number)
        )
        options.model = request.model or options.model
        # As in a real session, no filter sees a message from the system.
        if message.provenance.system_source:
            await self._intake.prepare_records(case.tenant, root.id, [message], Provenance())
        else:
            await self._intake.prepare_message(case.tenant, root, message, Provenance())
        async with self._journals.open(case.tenant, root.id) as journal:
            if journal.root.last_turn == number - 1:
                roots.require_idle(journal.root)
                await inbox.start_turn(journal, message, options)

    async def _create_for_test(self, case: AnyRow, request: StartEvaluationRequest) -> None:
        test = TestCase.FromString(case.test)
        root = _new_root(case, pb.SessionOptions(agent=request.agent, user=test.user, labels=test.labels))
        if moment := start_time(test):
            root.scratch.time.FromDatetime(moment)
        await self._journals.create(case.tenant, root, b"", [])
        await written_cases.write_files(self._peers, case.tenant, root, test)

    async def _create_for_backtest(self, case: AnyRow, request: StartEvaluationRequest) -> None:
        tenant, source = case.tenant, await self._journals.get(case.tenant, case.session)
        first, last = await self._journals.turn_range(tenant, source, case.turn)
        (start,) = await self._journals.read(tenant, source.id, first - 1, first)
        options = roots.options_of(source)
        options.agent = request.agent
        root = _new_root(case, options)
        root.scratch.MergeFrom(pb.Scratch(time=start.time, source=source.id, top_source=source.id))
        await self._journals.create(tenant, root, b"", [])
        async with self._journals.open(tenant, root.id) as journal:
            if not journal.root.head_seq:
                await _copy_conversation(journal, source.id, start)
        await checkpoint_store.copy_to_fork(self._journals.database, tenant, source.id, root.id)
        copy = CopyWorkspaceRequest(
            workspace=source.workspace,
            session=root.id,
            user=root.user,
            later=await self._planner.turns_between(tenant, source, first, last),
            time=start.time,
        )
        await self._peers.execution(tenant).CopyWorkspace(copy)

    async def _recorded_input(self, case: AnyRow) -> tuple[Record, pb.TurnOptions]:
        tenant, source = case.tenant, await self._journals.get(case.tenant, case.session)
        first, last = await self._journals.turn_range(tenant, source, case.turn)
        start, recorded = [
            each async for each in self._journals.scan(tenant, source.id, first - 1, first + 1)
        ]
        message = Record(user_message=recorded.user_message, provenance=recorded.provenance)
        message.provenance.ClearField("trace_parent")
        message.provenance.ClearField("token")
        await self._peers.content(tenant).inline(message, blobs=False)
        receipt = dict(tenant=tenant, session=source.id, id=message.user_message.message_id)
        async with self._journals.database.connection() as connection:
            kept = await connection.scalar(select(inbox_table.c.options).filter_by(**receipt))
        if kept is not None:
            return message, pb.TurnOptions.FromString(kept)
        # The receipt has expired, or an earlier release took the message.
        turn = self._journals.scan(tenant, source.id, first, last)
        asked = any([each.HasField("approval_asked") async for each in turn])
        return message, pb.TurnOptions(interactive=start.turn_started.interactive, pre_approved=not asked)


def _new_root(case: AnyRow, options: pb.SessionOptions) -> pb.Session:
    root = roots.new_root(case.scratch, options)
    root.scratch.MergeFrom(pb.Scratch(evaluation=case.evaluation, index=case.ordinal))
    return root


async def _copy_conversation(journal: Journal, source: str, start: Record) -> None:
    """All that came before the turn, with the same numbers. It is copied inside the database.

    The content that it refers to needs no retaining, since the source's purge takes this session with it.
    """
    head, key = start.seq - 1, dict(tenant=journal.tenant, session=source)
    earlier = select(records.c.tenant, literal(journal.root.id), *records.c["seq", "key", "body"])
    earlier = earlier.where(
        records.c.tenant == journal.tenant, records.c.session == source, records.c.seq <= head
    )
    await journal.tx.execute(
        insert(records).from_select(["tenant", "session", "seq", "key", "body"], earlier)
    )
    root = update(roots_table).filter_by(tenant=journal.tenant, id=journal.root.id)
    await journal.tx.execute(root.values(head_seq=head, revision=head, last_turn=start.turn - 1))
    await manifest_store.copy_latest(journal.tx, **key, before_turn=start.turn, to=journal.root.id)
