"""Child sessions in the database: whether a parent still waits, and purging them with it."""

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.sessions_pb2 import Session
from retinue.api.sessions.v1.turns_pb2 import TurnSnapshot
from retinue.sessions.store.tables import roots, tombstones, turns


def has_running_child() -> ColumnElement[bool]:
    """For a query over `turns`."""
    child = turns.alias("child")
    return exists().where(child.c.tenant == turns.c.tenant, child.c.parent == turns.c.session)


async def parents_snapshot(connection: AsyncConnection, tenant: str, child: Session) -> TurnSnapshot | None:
    """None once the turn that started the child has ended."""
    query = select(turns.c.snapshot).filter_by(tenant=tenant, session=child.parent, turn=child.errand.turn)
    body = await connection.scalar(query)
    return TurnSnapshot.FromString(body) if body else None


async def unsealed(connection: AsyncConnection, tenant: str, parent: str) -> list[str]:
    return list(await connection.scalars(select(roots.c.id).filter_by(tenant=tenant, parent=parent)))


async def are_erased(connection: AsyncConnection, tenant: str, parent: str) -> bool:
    query = select(tombstones.c.session).filter_by(tenant=tenant, parent=parent, erased=False)
    return await connection.scalar(query.limit(1)) is None
