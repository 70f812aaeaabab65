"""The handlers of a rewind: a caller commits it, and the worker's workflow carries it out."""

import asyncio
import secrets
import time

from retinue.api.sessions.v1 import rewinds_pb2 as pb
from retinue.api.sessions.v1 import turns_pb2
from retinue.api.sessions.v1.journal_pb2 import ApprovalAnswered, Record, RewindEnded, RewindPlan
from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.core import workflows as names
from retinue.core.backoff import backoff_delays
from retinue.core.errors import Aborted, FailedPrecondition, RetinueError
from retinue.core.workflows import RewindRef, SessionRef
from retinue.runtime.auth.caller import Caller
from retinue.runtime.background import Background
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.store import run_all
from retinue.sessions.journal import inputs, roots
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.intake import caller_provenance
from retinue.sessions.journal.store import Journals
from retinue.sessions.rewinds import effects, store
from retinue.sessions.rewinds.planner import PlannedRewind, Planner
from retinue.sessions.turns import inbox

WAIT_SECONDS = 10
PREVIEW_OUTDATED = "PREVIEW_OUTDATED"
_FAILURES = {
    PREVIEW_OUTDATED: "someone changed the files after the preview; nothing was changed, so preview it again",
    "WORKSPACE_BUSY": "another session's turn began to write in the workspace; nothing was changed",
}


class RewindHandlers:
    def __init__(
        self,
        journals: Journals,
        planner: Planner,
        workflows: Workflows,
        background: Background,
    ) -> None:
        self._journals, self._database, self._planner = journals, journals.database, planner
        self._workflows, self._background = workflows, background

    async def PreviewRewind(
        self, request: pb.PreviewRewindRequest, caller: Caller
    ) -> pb.PreviewRewindResponse:
        root = await self._journals.get(caller.tenant, request.session)
        planned = await self._plan(caller, root, request.to_turn if request.HasField("to_turn") else None)
        return pb.PreviewRewindResponse(plan=planned.plan, confirmation=planned.confirmation)

    async def RewindSession(
        self, request: pb.RewindSessionRequest, caller: Caller
    ) -> pb.RewindSessionResponse:
        root = await self._journals.get(caller.tenant, request.session)
        key = f"request/{request.request_id or secrets.token_hex()}"
        started = await store.find_record(self._database, caller.tenant, root.id, key)
        if started is None:
            try:
                started = await self._start(request, caller, root, key)
            except (Aborted, FailedPrecondition):
                # Another try of the same request may have got there first.
                if not (started := await store.find_record(self._database, caller.tenant, root.id, key)):
                    raise
        plan = started.rewind_started
        inputs.require_same_request(
            (started.HasField("rewind_started"), plan.to_turn), (True, request.to_turn)
        )
        ended = await self._wait_for_end(caller.tenant, root.id, started.seq)
        if ended and ended.failure:
            raise _failure(root, ended.failure)
        return pb.RewindSessionResponse(
            session=root.id, plan=plan, done=ended is not None, commit=ended.commit if ended else ""
        )

    async def DescribeRewind(
        self, request: turns_pb2.DescribeRewindRequest, caller: Caller
    ) -> turns_pb2.DescribeRewindResponse:
        return await store.get(self._database, RewindRef(caller.tenant, request.session, request.seq))

    async def EndRewind(
        self, request: turns_pb2.EndRewindRequest, caller: Caller
    ) -> turns_pb2.EndRewindResponse:
        (started,) = await self._journals.read(caller.tenant, request.session, request.seq - 1, request.seq)
        async with self._journals.open(caller.tenant, request.session) as journal:
            if work := await store.take(journal, request.seq):
                ended = RewindEnded(failure=request.failure, commit=request.commit)
                if not request.failure:
                    await _take_back(journal, started, work, ended)
                journal.append(Record(provenance=started.provenance, rewind_ended=ended))
                await inbox.start_next(journal)
        return turns_pb2.EndRewindResponse()

    async def start_lost_workflows(self) -> None:
        await run_all(map(self._start_workflow, await store.claim_due(self._database)))

    async def _plan(self, caller: Caller, root: Session, to_turn: int | None) -> PlannedRewind:
        roots.require_top_level(root, "rewind that session")
        roots.require_open(root)
        roots.require_idle(root)
        return await self._planner.plan_rewind(caller, root, to_turn)

    async def _start(
        self, request: pb.RewindSessionRequest, caller: Caller, root: Session, key: str
    ) -> Record:
        planned = await self._plan(caller, root, request.to_turn)
        outdated = Aborted(
            f"{roots.display_name(root)} or its files changed after the preview; preview the rewind again",
            PREVIEW_OUTDATED,
        )
        if request.confirmation not in ("", planned.confirmation):
            raise outdated
        if restore := planned.restore:
            restore.key, restore.confirmed = secrets.token_hex(12), bool(request.confirmation)
            planned.work.restore = restore.SerializeToString()
        started = Record(provenance=caller_provenance(caller), rewind_started=planned.plan)
        async with self._journals.open(caller.tenant, root.id) as journal:
            roots.require_idle(journal.root)
            if journal.root.head_seq != root.head_seq:
                raise outdated
            journal.append(started, key)
            planned.work.time.CopyFrom(started.time)
            await store.add(journal, started.seq, planned.work)
        self._background.start(self._start_workflow(RewindRef(caller.tenant, root.id, started.seq)))
        return started

    async def _start_workflow(self, ref: RewindRef) -> None:
        attributes = names.attributes(SessionRef(ref.tenant, ref.session))
        await self._workflows.start(names.REWIND, ref.workflow_id, ref, attributes)

    async def _wait_for_end(self, tenant: str, session: str, started: int) -> RewindEnded | None:
        deadline, delays = time.monotonic() + WAIT_SECONDS, backoff_delays(initial=0.03, maximum=0.3)
        while time.monotonic() < deadline:
            async with self._database.connection() as connection:
                for record in await store.ends(connection, tenant, session, after=started):
                    return record.rewind_ended
            await asyncio.sleep(next(delays))
        return None


async def _take_back(
    journal: Journal, started: Record, work: turns_pb2.DescribeRewindResponse, ended: RewindEnded
) -> None:
    plan: RewindPlan = started.rewind_started
    for name in await store.close_approvals(journal, [each.id for each in plan.approvals]):
        answer = ApprovalAnswered(id=name, reason="The turn that asked for this call was taken back.")
        journal.append(Record(provenance=started.provenance, approval_answered=answer))
    if notice := effects.notice(plan):
        journal.append(Record(provenance=started.provenance, knowledge=notice))
    ended.turns.extend(plan.turns)
    if work.HasField("handed_to"):
        journal.root.handed_to = ended.handed_to = work.handed_to


def _failure(root: Session, reason: str) -> RetinueError:
    cause = _FAILURES.get(reason) or (
        f"its files could not be restored ({reason}), and some may have been; execution's log has the cause"
    )
    kind = Aborted if reason == PREVIEW_OUTDATED else FailedPrecondition
    return kind(f"{roots.display_name(root)} was not rewound: {cause}", reason)
