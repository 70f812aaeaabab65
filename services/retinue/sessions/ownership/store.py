"""Finding the sessions, waits and workspaces of a caller's user."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, any_, exists, literal, select
from sqlalchemy.dialects.postgresql import ARRAY

from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import Session, TurnOptions
from retinue.core import scopes
from retinue.core.errors import NotFound, PermissionDenied
from retinue.core.ids import own_workspace, session_of_workspace
from retinue.core.journal.records import tool_of
from retinue.core.journal.wait_kinds import CLIENT_TOOL
from retinue.runtime.auth.caller import Caller
from retinue.runtime.auth.user_tokens import digest_of
from retinue.runtime.database.connections import Database
from retinue.runtime.grpc.user_access import NOT_FOR_USERS
from retinue.sessions.journal.root_rows import find_users_row, root_of, session_not_found
from retinue.sessions.tables import records, roots, tombstones, turns, waits


class Ownership:
    """What is another's is reported just as what does not exist."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def session(self, caller: Caller, name: str) -> str:
        """A purged session stays its user's, who can so follow the purge."""
        async with self._database.connection() as connection:
            row = await find_users_row(connection, caller.tenant, caller.user, name)
            if row is None and await connection.scalar(_purged(caller, name)):
                return name
        for found in await self._with_allowed_agent(caller, [row] if row else []):
            return found
        raise session_not_found(name)

    async def sessions(self, caller: Caller, ids: Sequence[str]) -> list[str]:
        return await self._find(caller, _owned_by(caller).where(_has_id_in(ids)))

    async def wait(self, caller: Caller, wait_id: str) -> str:
        asker = select(waits.c.session).filter_by(tenant=caller.tenant, id=wait_id).scalar_subquery()
        if not await self._find(caller, _owned_by(caller).where(roots.c.id == asker)):
            raise NotFound(f"nothing waits under the id {wait_id}", "WAIT_NOT_FOUND")
        if not await self._may_be_answered_by_user(caller.tenant, wait_id):
            raise PermissionDenied(
                "a user's token can post results only for a tool that is run_by_user", NOT_FOR_USERS
            )
        return wait_id

    async def has_workspace(self, caller: Caller, workspace: str) -> bool:
        """Only a session's own, and only while no one else works in it, as its history would quote them."""
        if not session_of_workspace(workspace):
            return False
        others = roots.alias()
        is_shared = exists().where(
            others.c.tenant == caller.tenant, others.c.workspace == workspace, others.c.user != caller.user
        )
        made_for = select(roots.c.id).filter_by(tenant=caller.tenant, id=session_of_workspace(workspace))
        outlived = _purged(caller, session_of_workspace(workspace))
        was_theirs = made_for.filter_by(user=caller.user).correlate(None).exists() | outlived.exists()
        query = _owned_by(caller).filter_by(workspace=workspace, parent="").where(was_theirs, ~is_shared)
        return bool(await self._find(caller, query))

    async def require_files(self, caller: Caller, root: Session) -> None:
        """For a rewind or a copy. A workspace that is not the session's own may hold others' work."""
        if caller.user and not await self.has_workspace(caller, root.workspace):
            message = "a user's token cannot restore or copy a workspace that is not that user's alone"
            raise PermissionDenied(message, NOT_FOR_USERS)
        if not caller.user and root.workspace != own_workspace(root.id):
            caller.require(scopes.WORKSPACES)

    async def _may_be_answered_by_user(self, tenant: str, wait_id: str) -> bool:
        """False for an open call of a client tool that the tenant runs: a user could forge its result."""
        same_session = [
            (each.c.tenant == tenant) & (each.c.session == waits.c.session) for each in (records, turns)
        ]
        query = select(records.c.body, turns.c.options).where(*same_session, records.c.seq == waits.c.seq)
        query = query.where(waits.c.id == wait_id, waits.c.kind == CLIENT_TOOL, waits.c.deadline.is_not(None))
        async with self._database.connection() as connection:
            row = (await connection.execute(query)).first()
        if row is None:
            return True
        called = tool_of(Record.FromString(row.body).client_tool_called.call)
        return any(
            tool.run_by_user and tool.spec.name == called
            for tool in TurnOptions.FromString(row.options).client_tools
        )

    async def _find(self, caller: Caller, query: Select[*tuple[Any, ...]]) -> list[str]:
        async with self._database.connection() as connection:
            rows = (await connection.execute(query)).all()
        return await self._with_allowed_agent(caller, rows)

    async def _with_allowed_agent(self, caller: Caller, rows: Sequence[Any]) -> list[str]:
        """The ids of those whose agent the token allows. A child counts as the session at its top does."""
        if not caller.agents:
            return [row.id for row in rows]
        agents = {row.id: row.agent for row in rows}
        tops = {row.id: root_of(row).errand.top_session or row.id for row in rows}
        if unknown := set(tops.values()) - set(agents):
            query = select(roots.c.id, roots.c.agent).filter_by(tenant=caller.tenant)
            async with self._database.connection() as connection:
                found = await connection.execute(query.where(_has_id_in(list(unknown))))
            agents |= {row.id: row.agent for row in found}
        return [name for name, top in tops.items() if agents.get(top, "").partition("@")[0] in caller.agents]


def _owned_by(caller: Caller) -> Select[*tuple[Any, ...]]:
    return select(roots).filter_by(tenant=caller.tenant, user=caller.user)


def _purged(caller: Caller, session: str) -> Select[str]:
    owner = digest_of(caller.tenant, caller.user)
    return select(tombstones.c.session).filter_by(tenant=caller.tenant, session=session, user_digest=owner)


def _has_id_in(ids: Sequence[str]) -> ColumnElement[bool]:
    return roots.c.id == any_(literal(list(ids), ARRAY(Text)))
