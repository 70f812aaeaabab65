"""Agent definitions, each change a new revision."""

from sqlalchemy import func, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.core.errors import NotFound
from retinue.runtime.database import Database
from retinue.sessions.domain.agents import BUILT_IN
from retinue.sessions.store.tables import agents


async def get(connection: AsyncConnection, tenant: str, name: str) -> Agent:
    agent = await _latest(connection, tenant, name) or BUILT_IN.get(name)
    if agent is None:
        raise NotFound(f"there is no agent {name}", "AGENT_NOT_FOUND")
    return agent


async def names(database: Database, tenant: str) -> list[str]:
    async with database.connection() as connection:
        own = await connection.scalars(select(agents.c.name).filter_by(tenant=tenant).distinct())
    return sorted({*own, *BUILT_IN})


async def apply(database: Database, tenant: str, agent: Agent) -> Agent:
    async with database.transaction() as tx:
        await tx.execute(select(func.pg_advisory_xact_lock(func.hashtext(tenant), func.hashtext(agent.name))))
        latest = await _latest(tx, tenant, agent.name)
        agent.revision = latest.revision if latest else 0
        if agent != latest:
            agent.revision += 1
            row = dict(
                tenant=tenant, name=agent.name, revision=agent.revision, body=agent.SerializeToString()
            )
            await tx.execute(insert(agents), row)
    return agent


async def _latest(connection: AsyncConnection, tenant: str, name: str) -> Agent | None:
    query = select(agents.c.body).filter_by(tenant=tenant, name=name).order_by(agents.c.revision.desc())
    body = await connection.scalar(query.limit(1))
    return Agent.FromString(body) if body else None
