"""Listing the running turns of one tenant or of all."""

from datetime import timedelta

from sqlalchemy import ColumnElement, case, exists, func, select

from retinue.api.sessions.v1 import operations_pb2 as pb
from retinue.runtime.database.connections import Database
from retinue.runtime.database.paging import page
from retinue.sessions.tables import TURN_OPEN_WAITS, TURN_ROOT, roots, turns, waits


async def list_turns(
    database: Database, request: pb.ListTurnsRequest, quiet_seconds: float | None, tenant: str | None
) -> pb.ListTurnsResponse:
    """With `quiet_seconds`, only those that wait for nobody and are blocked or silent that long."""
    wait_kind = select(waits.c.kind).where(TURN_OPEN_WAITS).limit(1).scalar_subquery()
    awaited = func.coalesce(wait_kind, case((has_running_child(), "child")))
    query = select(
        *(turns.c[name] for name in ("tenant", "session", "turn", "agent", "step", "start_time")),
        roots.c.ordinal,
        roots.c.update_time.label("progress_time"),
        awaited.label("waits_for"),
        case((awaited.is_(None), turns.c.blocked_by)).label("blocked_by"),
    ).join(roots, TURN_ROOT)
    if tenant is not None:
        query = query.where(turns.c.tenant == tenant)
    if quiet_seconds is not None:
        is_silent = roots.c.update_time < func.now() - timedelta(seconds=quiet_seconds)
        query = query.where(awaited.is_(None), is_silent | (turns.c.blocked_by != ""))
    async with database.connection() as connection:
        rows, token = await page(connection, query, roots.c.ordinal, request, newest_first=False)
    names = pb.RunningTurn.DESCRIPTOR.fields_by_name
    found = (pb.RunningTurn(**{name: getattr(row, name) for name in names}) for row in rows)
    return pb.ListTurnsResponse(turns=found, next_page_token=token)


def has_running_child() -> ColumnElement[bool]:
    """A condition for a query over `turns`."""
    child = turns.alias("child")
    return exists().where(child.c.tenant == turns.c.tenant, child.c.parent == turns.c.session)
