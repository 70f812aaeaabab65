"""The handlers of AgentService and TenantService: what a tenant sets up ahead of its sessions."""

from collections.abc import Collection

from retinue.api.sessions.v1 import agents_pb2, tenants_pb2
from retinue.core import scopes
from retinue.core.errors import InvalidArgument
from retinue.runtime.database import Database
from retinue.runtime.tokens import Caller
from retinue.sessions.domain.agents import check_agent
from retinue.sessions.domain.roots import check_time_zone
from retinue.sessions.store import agents, tenants, usage


class Definitions:
    def __init__(self, database: Database, plans: Collection[str]) -> None:
        self._database, self._plans = database, plans

    async def ApplyAgent(
        self, request: agents_pb2.ApplyAgentRequest, caller: Caller
    ) -> agents_pb2.ApplyAgentResponse:
        check_agent(request.agent)
        return agents_pb2.ApplyAgentResponse(
            agent=await agents.apply(self._database, caller.tenant, request.agent)
        )

    async def GetAgent(
        self, request: agents_pb2.GetAgentRequest, caller: Caller
    ) -> agents_pb2.GetAgentResponse:
        async with self._database.connection() as connection:
            return agents_pb2.GetAgentResponse(
                agent=await agents.get(connection, caller.tenant, request.name)
            )

    async def ListAgents(
        self, request: agents_pb2.ListAgentsRequest, caller: Caller
    ) -> agents_pb2.ListAgentsResponse:
        return agents_pb2.ListAgentsResponse(names=await agents.names(self._database, caller.tenant))

    async def GetTenantSettings(
        self, request: tenants_pb2.GetTenantSettingsRequest, caller: Caller
    ) -> tenants_pb2.GetTenantSettingsResponse:
        async with self._database.connection() as connection:
            return tenants_pb2.GetTenantSettingsResponse(
                settings=await tenants.get(connection, caller.tenant)
            )

    async def UpdateTenantSettings(
        self, request: tenants_pb2.UpdateTenantSettingsRequest, caller: Caller
    ) -> tenants_pb2.UpdateTenantSettingsResponse:
        check_time_zone(request.settings.time_zone)
        if request.settings.HasField("plan"):
            caller.require(scopes.OPERATOR)
            if (plan := request.settings.plan) and plan not in self._plans:
                message = f"there is no plan {plan}; the plans are: {', '.join(self._plans) or 'none'}"
                raise InvalidArgument(message, "UNKNOWN_PLAN")
        async with self._database.transaction() as tx:
            settings = await tenants.update(tx, caller.tenant, request.settings)
        return tenants_pb2.UpdateTenantSettingsResponse(settings=settings)

    async def GetUsage(
        self, request: tenants_pb2.GetUsageRequest, caller: Caller
    ) -> tenants_pb2.GetUsageResponse:
        async with self._database.connection() as connection:
            return await usage.report(connection, caller.tenant, request)
