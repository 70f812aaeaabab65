"""Finding and locking a session's root."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Row, bindparam, select
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.core.errors import NotFound
from retinue.core.ids import SESSION_PREFIX
from retinue.runtime.database.statements import Statement, given
from retinue.sessions.tables import (
    roots,
)

MUTABLE_COLUMNS = (
    "status",
    "generation",
    "active_turn",
    "last_turn",
    "head_seq",
    "revision",
    "context_revision",
    "handed_to",
    "agent_revision",
)
FIXED_COLUMNS = (
    "id",
    "agent",
    "type",
    "workspace",
    "time_zone",
    "channel_type",
    "chat_id",
    "parent",
    "user",
)
AnyRow = Row[*tuple[Any, ...]]

# A session is looked up by its id or by its name. The key says whether it is by id.
# A name here is one of the tenant's own. The server replaces that of a user's session by its id.
_NAMED = {
    is_id: select(roots).filter_by(**given("tenant")).where(column == bindparam("name"))
    for is_id, column in ((True, roots.c.id), (False, roots.c.name))
}
FIND = {is_id: Statement(query) for is_id, query in _NAMED.items()}
_FIND_FOR_USER = {
    is_id: Statement(select(roots).filter_by(**given("tenant", "user")).where(column == bindparam("name")))
    for is_id, column in ((True, roots.c.id), (False, roots.c.scoped_name))
}
LOCK = {is_id: Statement(query.with_for_update()) for is_id, query in _NAMED.items()}


async def find_row(
    connection: AsyncConnection, lookup: Mapping[bool, Statement], tenant: str, name: str
) -> Any:
    return await lookup[name.startswith(SESSION_PREFIX)].first(connection, tenant=tenant, name=name)


async def find_users_row(connection: AsyncConnection, tenant: str, user: str, name: str) -> Any:
    lookup = _FIND_FOR_USER[name.startswith(SESSION_PREFIX)]
    return await lookup.first(connection, tenant=tenant, user=user, name=name)


async def get_root(
    connection: AsyncConnection, lookup: Mapping[bool, Statement], tenant: str, name: str
) -> pb.Session:
    row = await find_row(connection, lookup, tenant, name)
    if row is None:
        raise session_not_found(name)
    return root_of(row)


def root_of(row: AnyRow) -> pb.Session:
    fields = (*FIXED_COLUMNS, *MUTABLE_COLUMNS, "labels", "create_time", "update_time")
    root = pb.Session(**{name: getattr(row, name) for name in fields})
    root.name, root.predates_users = row.scoped_name or row.name or "", bool(row.name and not row.scoped_name)
    root.MergeFromString(row.details or b"")
    return root


def session_not_found(name: str) -> NotFound:
    return NotFound(f"there is no session {name}", "SESSION_NOT_FOUND")
