"""The handlers of TurnService, which only the worker calls."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from retinue.api.common.v1.purge_pb2 import PURGE_PHASE_ERASE
from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record
from retinue.api.sessions.v1.sessions_pb2 import TurnOptions
from retinue.core.errors import NotFound
from retinue.runtime.tokens import Caller
from retinue.sessions.domain.roots import has_ended, require_running
from retinue.sessions.rpc.intake import Intake
from retinue.sessions.store import agents, purges, tenants, turns
from retinue.sessions.store.feed import Feed
from retinue.sessions.store.journals import Journal, Journals


class TurnService:
    def __init__(self, journals: Journals, intake: Intake, feed: Feed) -> None:
        self._journals, self._intake, self._feed = journals, intake, feed

    async def DescribeTurn(self, request: pb.DescribeTurnRequest, caller: Caller) -> pb.DescribeTurnResponse:
        async with self._running(caller, request.key) as journal:
            turn = await turns.describe(journal)
            return pb.DescribeTurnResponse(
                session=journal.root,
                agent=await agents.get(journal.tx, caller.tenant, turn.agent),
                options=TurnOptions.FromString(turn.options),
                sender=Provenance.FromString(turn.sender),
                snapshot=turn.snapshot and pb.TurnSnapshot.FromString(turn.snapshot),
                tenant_time_zone=(await tenants.get(journal.tx, caller.tenant)).time_zone,
            )

    async def BeginTurn(self, request: pb.BeginTurnRequest, caller: Caller) -> pb.BeginTurnResponse:
        async with self._journals.database.connection() as connection:
            snapshot = await turns.begin(connection, caller.tenant, request)
        if snapshot is None:
            raise has_ended(await self._journals.get(caller.tenant, request.key.session), request.key.turn)
        return pb.BeginTurnResponse(snapshot=snapshot)

    async def BeginStep(self, request: pb.BeginStepRequest, caller: Caller) -> pb.BeginStepResponse:
        if not any(plan.limits_spending for plan in self._journals.settings.plans.values()):
            async with self._journals.database.connection() as connection:
                if begun := await turns.begin_plain_step(connection, caller.tenant, request):
                    return begun
        async with self._running(caller, request.key) as journal:
            return await turns.begin_step(journal, request.step)

    async def AppendRecords(
        self, request: pb.AppendRecordsRequest, caller: Caller
    ) -> pb.AppendRecordsResponse:
        await self._intake.spill(caller.tenant, request.key.session, request.records)
        async with self._running(caller, request.key) as journal:
            new = await turns.append(journal, request.records)
        return pb.AppendRecordsResponse(records=new, head_seq=journal.root.head_seq)

    async def PublishDeltas(
        self, request: pb.PublishDeltasRequest, caller: Caller
    ) -> pb.PublishDeltasResponse:
        await self._journals.get(caller.tenant, request.session)
        self._feed.streamed(caller.tenant, request.session, request.deltas)
        return pb.PublishDeltasResponse()

    async def EndTurn(self, request: pb.EndTurnRequest, caller: Caller) -> pb.EndTurnResponse:
        end = Record(turn_ended=request.ended)
        await self._intake.spill(caller.tenant, request.key.session, [end])
        async with self._journals.open(caller.tenant, request.key.session) as journal:
            if journal.root.active_turn == request.key.turn:
                await turns.end(journal, end.turn_ended, request.results)
        return pb.EndTurnResponse()

    async def PurgeJournal(self, request: pb.PurgeJournalRequest, caller: Caller) -> pb.PurgeJournalResponse:
        # PurgeSession has sealed it already.
        if await purges.erased(self._journals.database, caller.tenant, request.session) is None:
            raise NotFound(f"no session {request.session} is being purged", "SESSION_NOT_FOUND")
        if request.phase == PURGE_PHASE_ERASE:
            await purges.erase(self._journals.database, caller.tenant, request.session)
        return pb.PurgeJournalResponse()

    @asynccontextmanager
    async def _running(self, caller: Caller, key: pb.TurnKey) -> AsyncIterator[Journal]:
        async with self._journals.open(caller.tenant, key.session) as journal:
            require_running(journal.root, key.turn)
            yield journal
