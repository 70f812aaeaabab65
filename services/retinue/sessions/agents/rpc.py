"""The handlers of AgentService that store, read and delete definitions."""

from collections.abc import Mapping, Sequence
from functools import partial

from retinue.api.sessions.v1 import agents_pb2 as pb
from retinue.api.sessions.v1 import definitions_pb2
from retinue.core.definitions import writing
from retinue.core.definitions.documents import MAX_PROBLEMS, Document, refusal
from retinue.runtime.auth.caller import Caller
from retinue.runtime.database.connections import Database
from retinue.runtime.isolation.pool import run_limited
from retinue.runtime.isolation.slots import TenantSlots
from retinue.sessions.agents import store as agent_store
from retinue.sessions.agents.deletion import delete_agent
from retinue.sessions.agents.revisions import CHECK_SECONDS, ApplyResult, summary_of
from retinue.sessions.agents.routing import owner_for
from retinue.sessions.agents.uploads import QUICK_YAML_BYTES, allows_more_checks, read_files, read_message

APPLIES_AT_ONCE = 3


class AgentHandlers:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._applies = TenantSlots(APPLIES_AT_ONCE, per_tenant=1)

    async def ApplyAgent(self, request: pb.ApplyAgentRequest, caller: Caller) -> pb.ApplyAgentResponse:
        outcome = await self._store(caller, caller.tenant, [Document(request.agent)], {})
        if outcome.problems:
            raise refusal(outcome.problems)
        agent = outcome.latest[request.agent.name]
        agent.ClearField("written")
        return pb.ApplyAgentResponse(agent=agent)

    async def ApplyDefinitions(
        self, request: definitions_pb2.ApplyDefinitionsRequest, caller: Caller
    ) -> definitions_pb2.ApplyDefinitionsResponse:
        outcome = await self._apply(request, caller)
        if outcome.problems:
            raise refusal(outcome.problems)
        return definitions_pb2.ApplyDefinitionsResponse(changes=outcome.changes, warnings=outcome.warnings)

    async def ApplyDrafts(
        self, request: definitions_pb2.ApplyDraftsRequest, caller: Caller
    ) -> definitions_pb2.ApplyDraftsResponse:
        outcome = await self._apply(request.apply, caller, draft=True)
        if outcome.problems:
            raise refusal(outcome.problems)
        return definitions_pb2.ApplyDraftsResponse(changes=outcome.changes)

    async def CheckDefinitions(
        self, request: definitions_pb2.CheckDefinitionsRequest, caller: Caller
    ) -> definitions_pb2.CheckDefinitionsResponse:
        outcome = await self._apply(request.apply, caller, draft=request.draft, dry_run=True)
        return definitions_pb2.CheckDefinitionsResponse(problems=outcome.problems, changes=outcome.changes)

    async def CheckAgent(self, request: pb.CheckAgentRequest, caller: Caller) -> pb.CheckAgentResponse:
        flaws, text = await read_message(caller.tenant, request.agent)
        document = Document(request.agent, broken_rules=flaws)
        problems = await self._all_problems(
            caller, caller.tenant, [document], [*map(document.problem, flaws)]
        )
        return pb.CheckAgentResponse(problems=problems, yaml="" if problems else text)

    async def GetAgent(self, request: pb.GetAgentRequest, caller: Caller) -> pb.GetAgentResponse:
        async with self._database.connection() as connection:
            agent = await agent_store.get_stored(
                connection, caller.tenant, request.name, unit=request.for_user
            )
        found = pb.GetAgentResponse(agent=agent)
        if request.with_yaml:
            found.yaml = found.written_yaml = await _yaml_of(caller.tenant, agent)
            if agent.HasField("written"):
                found.written_yaml = await _yaml_of(caller.tenant, agent.written)
        return found

    async def ListAgents(self, request: pb.ListAgentsRequest, caller: Caller) -> pb.ListAgentsResponse:
        async with self._database.connection() as connection:
            if not (request.with_summaries or request.with_drafts):
                names = await agent_store.list_names(connection, caller.tenant)
                return pb.ListAgentsResponse(
                    names=[name for name in names if name in (caller.agents or [name])]
                )
            latest = await agent_store.list_latest(connection, caller.tenant)
            drafts = await agent_store.list_drafts(connection, caller.tenant) if request.with_drafts else {}
        listed = pb.ListAgentsResponse(names=sorted(drafts | latest))
        for name in listed.names if request.with_summaries else ():
            listed.definitions.append(summary_of(latest.get(name) or drafts[name]))
            listed.definitions[-1].draft = name not in latest
        return listed

    async def DeleteAgent(self, request: pb.DeleteAgentRequest, caller: Caller) -> pb.DeleteAgentResponse:
        await delete_agent(self._database, owner_for(caller, request.installation_wide), request)
        return pb.DeleteAgentResponse()

    async def _apply(
        self, request: definitions_pb2.ApplyDefinitionsRequest, caller: Caller, **options: bool
    ) -> ApplyResult:
        owner = owner_for(caller, request.installation_wide)
        documents, problems = await read_files(caller.tenant, request)
        if problems:
            draft = options.get("draft", False)
            return ApplyResult(problems=await self._all_problems(caller, owner, documents, problems, draft))
        return await self._store(caller, owner, documents, request.base_revisions, **options)

    async def _all_problems(
        self,
        caller: Caller,
        owner: str,
        documents: Sequence[Document],
        found: list[definitions_pb2.DefinitionProblem],
        draft: bool = False,
    ) -> list[definitions_pb2.DefinitionProblem]:
        """The problems that reading found, and those that a dry run finds in other fields."""
        if not allows_more_checks(documents, found):
            return found
        outcome = await self._store(caller, owner, documents, {}, draft=draft, dry_run=True)
        flawed = {(each.definition, each.path) for each in found}
        others = [each for each in outcome.problems if (each.definition, each.path) not in flawed]
        return (found + others)[:MAX_PROBLEMS]

    async def _store(
        self,
        caller: Caller,
        owner: str,
        documents: Sequence[Document],
        bases: Mapping[str, int],
        **options: bool,
    ) -> ApplyResult:
        """An apply holds a database connection during its checks, so applies queue before they take one."""
        work = partial(
            agent_store.apply, self._database, owner, documents, bases, actor=caller.subject, **options
        )
        return await self._applies.run(owner, work)


async def _yaml_of(tenant: str, agent: pb.Agent) -> str:
    is_quick = agent.ByteSize() <= QUICK_YAML_BYTES
    return await run_limited(tenant, writing.write, agent, is_quick=is_quick, base_seconds=CHECK_SECONDS)
