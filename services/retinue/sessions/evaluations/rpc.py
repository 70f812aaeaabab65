"""The handlers of EvaluationService: callers start and read evaluations, and the worker runs their cases."""

from contextlib import suppress
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.execution.v1.workspaces_pb2 import DeleteWorkspaceRequest
from retinue.api.sessions.v1 import evaluations_pb2 as pb
from retinue.api.sessions.v1.agent_tests_pb2 import TestCase
from retinue.clients.peers import Peers
from retinue.core import scopes, scratch
from retinue.core import workflows as names
from retinue.core.errors import FailedPrecondition, NotFound
from retinue.core.ids import id_for_request, own_workspace
from retinue.core.workflows import EvaluationRef
from retinue.runtime.auth.caller import Caller
from retinue.runtime.background import Background
from retinue.runtime.isolation.slots import TenantSlots
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.agents import store as agent_store
from retinue.sessions.agents import unapplied
from retinue.sessions.dispatch.store import BATCH_SIZE, run_all
from retinue.sessions.evaluations import store
from retinue.sessions.evaluations.scratch_sessions import ScratchSessions
from retinue.sessions.evaluations.selection import choose_turns
from retinue.sessions.evaluations.written_cases import check_tests
from retinue.sessions.journal import inputs
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.store import Journals
from retinue.sessions.purge.scratch import ScratchPurges
from retinue.sessions.quotas import cost_limits, plans
from retinue.sessions.tenants.store import new_session_id

DEFAULT_PARALLEL = 4
# A turn that ends for one of these reasons was cut short by what others have spent.
_SPENDING_REASONS = (scratch.EVALUATION_COST, "token_quota", "cost_quota")


class EvaluationHandlers:
    def __init__(
        self, journals: Journals, purges: ScratchPurges, workflows: Workflows, background: Background
    ) -> None:
        self._database, self._purges = journals.database, purges
        self._workflows, self._background = workflows, background
        # Resolving definitions holds a database connection.
        self._resolving = TenantSlots(2, per_tenant=1)

    async def StartEvaluation(
        self, request: pb.StartEvaluationRequest, caller: Caller
    ) -> pb.StartEvaluationResponse:
        tenant, digest = caller.tenant, inputs.digest(request)
        if request.HasField("turns"):
            caller.require(scopes.SESSIONS_READ)
            caller.require(scopes.WORKSPACES)
        await check_tests(caller, request.tests)
        overrides = await unapplied.resolve(self._database, self._resolving, tenant, request.definitions)
        # Like a session's id, it differs from that of a deleted tenant, which Temporal may still know.
        name = id_for_request(
            "evl_", tenant, await new_session_id(self._database, tenant, "", request.request_id)
        )
        async with self._database.transaction() as tx:
            if await store.find(tx, tenant, name) is None:
                await _create(tx, tenant, name, request, digest, overrides)
            row = await store.get(tx, tenant, name)
            inputs.require_same_request(row.request_digest, digest)
            (evaluation,) = await store.describe(tx, tenant, [row])
        if row.check_time:
            self._background.start(self._start_workflow(row))
        return pb.StartEvaluationResponse(evaluation=evaluation)

    async def GetEvaluation(
        self, request: pb.GetEvaluationRequest, caller: Caller
    ) -> pb.GetEvaluationResponse:
        return pb.GetEvaluationResponse(evaluation=await self._describe(caller.tenant, request.id))

    async def ListEvaluations(
        self, request: pb.ListEvaluationsRequest, caller: Caller
    ) -> pb.ListEvaluationsResponse:
        async with self._database.connection() as connection:
            return await store.list_evaluations(connection, caller.tenant, request)

    async def ListCaseResults(
        self, request: pb.ListCaseResultsRequest, caller: Caller
    ) -> pb.ListCaseResultsResponse:
        async with self._database.connection() as connection:
            await store.get(connection, caller.tenant, request.id)
            return await store.list_results(connection, caller.tenant, request)

    async def CancelEvaluation(
        self, request: pb.CancelEvaluationRequest, caller: Caller
    ) -> pb.CancelEvaluationResponse:
        async with self._database.transaction() as tx:
            await store.stop(tx, caller.tenant, request.id, pb.EVALUATION_STATE_CANCELLED)
        await self._end(caller.tenant, request.id)
        return pb.CancelEvaluationResponse(evaluation=await self._describe(caller.tenant, request.id))

    async def EndEvaluation(
        self, request: pb.EndEvaluationRequest, caller: Caller
    ) -> pb.EndEvaluationResponse:
        await self._end(caller.tenant, request.id)
        return pb.EndEvaluationResponse()

    async def start_lost_workflows(self) -> None:
        await run_all(map(self._start_workflow, await store.UNFINISHED.take(self._database, BATCH_SIZE)))

    async def _end(self, tenant: str, name: str) -> None:
        await self._purges.of_evaluation(tenant, name)
        async with self._database.transaction() as tx:
            await store.finish(tx, tenant, name)

    async def _describe(self, tenant: str, name: str) -> pb.Evaluation:
        async with self._database.connection() as connection:
            return (await store.describe(connection, tenant, [await store.get(connection, tenant, name)]))[0]

    async def _start_workflow(self, row: AnyRow) -> None:
        """A workflow that replaces a lost one passes over the cases that have a result."""
        parallel = pb.StartEvaluationRequest.FromString(row.request).parallel or DEFAULT_PARALLEL
        ref = EvaluationRef(row.tenant, row.id, row.size, parallel)
        attributes = {names.TENANT_ATTRIBUTE: row.tenant, names.AGENT_ATTRIBUTE: row.agent}
        await self._workflows.start(names.EVALUATION, ref.workflow_id, ref, attributes, low_priority=True)


class CaseHandlers:
    def __init__(
        self, journals: Journals, sessions: ScratchSessions, purges: ScratchPurges, peers: Peers
    ) -> None:
        self._journals, self._database, self._settings = journals, journals.database, journals.settings
        self._sessions, self._purges, self._peers = sessions, purges, peers

    async def BeginCase(self, request: pb.BeginCaseRequest, caller: Caller) -> pb.BeginCaseResponse:
        tenant, key = caller.tenant, request.key
        asked, case = await self._open(tenant, key)
        if not case.is_ready:
            await self._sessions.create(case, asked)
            # A cancel or a purge may have come meanwhile, and found nothing to delete.
            await self._open(tenant, key, is_ready=True)
        response = pb.BeginCaseResponse(session=case.scratch, judge=asked.judge)
        if case.session:
            response.recorded.MergeFrom(pb.RecordedTurn(session=case.session, turn=case.turn))
        else:
            response.test.CopyFrom(TestCase.FromString(case.test))
        return response

    async def StartCaseTurn(
        self, request: pb.StartCaseTurnRequest, caller: Caller
    ) -> pb.StartCaseTurnResponse:
        asked, case = await self._open(caller.tenant, request.key)
        await self._sessions.start_turn(case, asked, request.turn)
        return pb.StartCaseTurnResponse()

    async def EndCase(self, request: pb.EndCaseRequest, caller: Caller) -> pb.EndCaseResponse:
        tenant, key, result = caller.tenant, request.key, request.result
        async with self._database.transaction() as tx:
            evaluation = await store.find(tx, tenant, key.evaluation, lock=True)
            case = await store.find_case(tx, tenant, key)
            if evaluation and case and not case.verdict and evaluation.state != pb.EVALUATION_STATE_CANCELLED:
                cost = await cost_limits.scratch_cost(tx, evaluation, [case.scratch], self._settings)
                await store.add_cost(tx, tenant, key.evaluation, cost)
                if any(turn.reason in _SPENDING_REASONS for turn in result.turns):
                    result = pb.CaseResult(verdict=scratch.SKIPPED, problem=result.turns[-1].message)
                    await store.stop(tx, tenant, key.evaluation, pb.EVALUATION_STATE_LIMIT_REACHED)
                stored = dict(verdict=result.verdict, result=result.SerializeToString(), test=None)
                await store.change_case(tx, tenant, key, **stored)
        await self._discard(tenant, key)
        return pb.EndCaseResponse()

    async def _open(
        self, tenant: str, key: pb.CaseKey, **changes: object
    ) -> tuple[pb.StartEvaluationRequest, AnyRow]:
        """A case that is to go on, and what its evaluation asks for. Any other loses its scratch session."""
        async with self._database.transaction() as tx:
            evaluation = await store.find(tx, tenant, key.evaluation, lock=True)
            case = await store.find_case(tx, tenant, key)
            over = await self._why_over(tx, evaluation, case)
            if evaluation and case and not over:
                if changes or not case.is_open:
                    await store.change_case(tx, tenant, key, is_open=True, **changes)
                return pb.StartEvaluationRequest.FromString(evaluation.request), case
        if case is None or case.is_open or changes:
            await self._discard(tenant, key)
        error = FailedPrecondition if case else NotFound
        raise error(f"case {key.index} of {key.evaluation} is not to be run", over)

    async def _why_over(self, tx: AsyncConnection, evaluation: AnyRow | None, case: AnyRow | None) -> str:
        if evaluation is None or evaluation.state == pb.EVALUATION_STATE_CANCELLED or evaluation.end_time:
            return scratch.EVALUATION_OVER
        if case is None or case.verdict:
            return scratch.CASE_OVER
        if case.is_open:
            return ""
        if evaluation.state != pb.EVALUATION_STATE_RUNNING:
            return scratch.EVALUATION_OVER
        is_spent = await cost_limits.evaluation_is_spent(tx, case.tenant, case.evaluation, self._settings)
        if is_spent or await plans.exhausted_quota(tx, case.tenant, self._settings):
            await store.stop(tx, case.tenant, case.evaluation, pb.EVALUATION_STATE_LIMIT_REACHED)
            return scratch.EVALUATION_OVER
        return ""

    async def _discard(self, tenant: str, key: pb.CaseKey) -> None:
        """The case's row may be gone, so its session is found by its id alone."""
        sessions = [scratch.session_id(kind, key.evaluation, key.index) for kind in scratch.PREFIXES]
        if not any([await self._purges.start(tenant, each) for each in sessions]):
            # The files may have been copied after the session's purge had looked for them.
            with suppress(NotFound, FailedPrecondition):
                request = DeleteWorkspaceRequest(workspace=own_workspace(sessions[0]))
                await self._peers.workspaces(tenant).DeleteWorkspace(request)
        async with self._database.transaction() as tx:
            await store.change_case(tx, tenant, key, is_open=False)


async def _create(
    tx: AsyncConnection,
    tenant: str,
    name: str,
    request: pb.StartEvaluationRequest,
    digest: bytes,
    overrides: pb.UnappliedAgents,
) -> None:
    agent = overrides.agents.get(request.agent) or await agent_store.get(tx, tenant, request.agent)
    kind = scratch.BACKTEST if request.HasField("turns") else scratch.TEST
    cases: list[dict[str, Any]] = [
        dict(name=each.name, test=each.SerializeToString()) for each in request.tests
    ]
    if kind == scratch.BACKTEST:
        chosen = await choose_turns(tx, tenant, agent.name, request.turns)
        cases = [dict(session=each.session, turn=each.turn, user=each.user) for each in chosen]
    for index, case in enumerate(cases):
        case.update(ordinal=index, scratch=scratch.session_id(kind, name, index))
    asked = pb.StartEvaluationRequest()
    asked.CopyFrom(request)
    asked.ClearField("tests")
    asked.ClearField("definitions")
    asked.agent = f"{agent.name}@{agent.revision}" if agent.revision else agent.name
    row = dict(
        tenant=tenant,
        id=name,
        kind=kind,
        agent=agent.name,
        user=request.turns.user,
        unapplied=overrides.SerializeToString(),
    )
    await store.create(
        tx,
        dict(row, request=asked.SerializeToString(), request_digest=digest, max_cost=request.max_cost),
        cases,
    )
