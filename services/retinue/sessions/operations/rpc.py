"""The handlers of OperationsService, most of which look across tenants."""

import asyncio

from retinue.api.sessions.v1 import operations_pb2 as pb
from retinue.clients.peers import Peers
from retinue.core.workflows import TurnRef
from retinue.runtime.auth.caller import Caller
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.inspector import Inspector
from retinue.sessions.journal import signals
from retinue.sessions.journal.store import Journals
from retinue.sessions.operations import store as operations_store
from retinue.sessions.operations.settling import Settler


class OperationsHandlers:
    def __init__(
        self,
        journals: Journals,
        workflows: Workflows,
        inspector: Inspector,
        peers: Peers,
        stuck_seconds: float,
    ) -> None:
        self._journals, self._workflows, self._stuck_seconds = journals, workflows, stuck_seconds
        self._inspector, self._settler = inspector, Settler(journals, peers)

    async def ListTurns(self, request: pb.ListTurnsRequest, caller: Caller) -> pb.ListTurnsResponse:
        return await self._list_turns(request, tenant=None)

    async def ListTenantTurns(
        self, request: pb.ListTenantTurnsRequest, caller: Caller
    ) -> pb.ListTenantTurnsResponse:
        listed = await self._list_turns(request.listing, caller.tenant)
        return pb.ListTenantTurnsResponse(turns=listed.turns, next_page_token=listed.next_page_token)

    async def _list_turns(self, request: pb.ListTurnsRequest, tenant: str | None) -> pb.ListTurnsResponse:
        quiet = (request.quiet_seconds or self._stuck_seconds) if request.stuck else None
        listed = await operations_store.list_turns(self._journals.database, request, quiet, tenant)
        if request.stuck:
            # The last check of a long turn may be minutes old.
            refs = (TurnRef(turn.tenant, turn.session, turn.turn) for turn in listed.turns)
            causes = await asyncio.gather(*map(self._inspector.blocked_by, refs))
            for turn, cause in zip(listed.turns, causes, strict=True):
                turn.blocked_by = cause
        return listed

    async def StopTurn(self, request: pb.StopTurnRequest, caller: Caller) -> pb.StopTurnResponse:
        async with self._journals.open(request.tenant or caller.tenant, request.session) as journal:
            turn = await signals.cancel_turn(journal, request.turn, force=request.force)
        return pb.StopTurnResponse(turn=turn)

    async def SettleCall(self, request: pb.SettleCallRequest, caller: Caller) -> pb.SettleCallResponse:
        return await self._settler.settle(request.tenant or caller.tenant, request, caller.subject)

    async def CountWorkers(self, request: pb.CountWorkersRequest, caller: Caller) -> pb.CountWorkersResponse:
        return pb.CountWorkersResponse(workers=await self._workflows.count_workers())
