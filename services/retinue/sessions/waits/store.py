"""Approvals, questions and client tool calls, from when they are asked until they are answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Exists,
    Select,
    exists,
    false,
    func,
    insert,
    literal_column,
    select,
    update,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.approvals_pb2 import ListApprovalsRequest, ListApprovalsResponse
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.core.errors import FailedPrecondition, NotFound
from retinue.core.journal.records import kind_of
from retinue.core.journal.wait_kinds import APPROVAL, QUESTION, WAIT_KINDS
from retinue.core.workflows import ANSWERED_SIGNAL, call_place
from retinue.runtime.auth.caller import Caller
from retinue.runtime.database.connections import Database
from retinue.runtime.database.due_rows import Due
from retinue.runtime.database.paging import PAGE_BYTES, page
from retinue.sessions.journal import signals
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.forwarding import wait_over_record
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.roots import display_name
from retinue.sessions.tables import AGENT_NAME, records, roots, turns, waits
from retinue.sessions.waits.answers import wait_request

_OPEN = waits.c.deadline.is_not(None)
EXPIRY_RETRY_DELAY = timedelta(seconds=5)
# Callers are shown the deadline in the record, so the row's can serve as the time of the next try.
_OVERDUE = Due(
    waits.c.deadline, waits.c.deadline <= func.now(), func.now() + EXPIRY_RETRY_DELAY, [waits.c.id]
)


@dataclass(frozen=True)
class Wait:
    id: str
    tenant: str
    session: str
    asked: Record


@dataclass(frozen=True)
class Visibility:
    """The waits that a caller sees: one tenant's, and any tenant's that need one of these scopes."""

    tenant: str | None
    approver_scopes: Sequence[str] = ()

    def condition(self) -> ColumnElement[bool]:
        own = false() if self.tenant is None else waits.c.tenant == self.tenant
        return own | waits.c.approver_scope.in_([scope for scope in self.approver_scopes if scope])


async def open_wait(journal: Journal, record: Record) -> None:
    """Not in a scratch session, whose approvals and questions nobody must see or answer."""
    if (asked := wait_request(record)) and not journal.root.HasField("scratch"):
        row: dict[str, Any] = dict(
            id=asked.id, seq=record.seq, kind=kind_of(record), deadline=asked.deadline.ToDatetime(UTC)
        )
        row["approver_scope"] = record.approval_asked.approver_scope
        if journal.root.parent:
            row |= dict(top_session=journal.root.errand.top_session, top_turn=journal.root.errand.top_turn)
        if record.approval_asked.deferred:
            row["deferred"] = True
            for name in ("sender", "options", "origin"):
                row[name] = select(turns.c[name]).filter_by(**journal.key).scalar_subquery()
        await journal.tx.execute(insert(waits).values(journal.key | row))


async def close_all(journal: Journal, turn_records: Sequence[Record]) -> None:
    """All that end with the turn."""
    if any(map(wait_request, turn_records)):
        closing = update(waits).filter_by(**journal.key, deferred=False).where(_OPEN).values(deadline=None)
        for name in await journal.tx.scalars(closing.returning(waits.c.id)):
            journal.forward_to_parent(wait_over_record(name, turn_records[0]))


async def get(database: Database, visibility: Visibility, kind: str, wait_id: str) -> Wait:
    async with database.connection() as connection:
        query = _with_records().where(waits.c.id == wait_id, waits.c.kind == kind, visibility.condition())
        row = (await connection.execute(query)).first()
    if row is None:
        raise NotFound(f"there is no {WAIT_KINDS[kind]} {wait_id}", "WAIT_NOT_FOUND")
    return _to_wait(row)


async def open_question(connection: AsyncConnection, tenant: str, session: str) -> Wait | None:
    """The oldest open question of the session or its children."""
    own = (waits.c.tenant == tenant, _in_session_or_children(session))
    query = _with_records().where(*own, _OPEN, waits.c.kind == QUESTION).order_by(waits.c.ordinal).limit(1)
    row = (await connection.execute(query)).first()
    return _to_wait(row) if row else None


def has_open_wait(tenant: str, session: str | ColumnElement[str]) -> Exists:
    """With no turn running, that is a deferred approval."""
    return exists().where(waits.c.tenant == tenant, waits.c.session == session, _OPEN)


async def require_none_pending(journal: Journal) -> None:
    if await journal.tx.scalar(select(has_open_wait(journal.tenant, journal.root.id))):
        message = f"a call in {display_name(journal.root)} waits for approval; approve or deny it first"
        raise FailedPrecondition(message, "APPROVAL_PENDING")


async def tenant_awaiting(database: Database, approver_scopes: Sequence[str], session: str) -> str | None:
    """The session's tenant, if an open approval in the session or its children needs one of the scopes."""
    awaited = (_OPEN, Visibility(None, approver_scopes).condition(), _in_session_or_children(session))
    async with database.connection() as connection:
        tenant: str | None = await connection.scalar(select(waits.c.tenant).where(*awaited).limit(1))
    return tenant


async def answer(journal: Journal, wait: Wait, record: Record, digest: bytes) -> None:
    """Append the first answer, and wake the turn."""
    if await close(journal, wait, digest):
        journal.append(record)
        if record.HasField("tool_result"):
            journal.forward_to_parent(wait_over_record(wait.id, record))
        await signals.enqueue(journal, ANSWERED_SIGNAL, call_place(record.step, record.position))


async def close(journal: Journal, wait: Wait, digest: bytes) -> bool:
    """Returns True for the first answer and False for a repeat of it. Any other is refused."""
    this = (waits.c.tenant == wait.tenant, waits.c.id == wait.id)
    closed = await journal.tx.execute(
        update(waits).where(*this, _OPEN).values(deadline=None, answer_digest=digest)
    )
    if not closed.rowcount and await journal.tx.scalar(select(waits.c.answer_digest).where(*this)) != digest:
        message = (
            f"the {WAIT_KINDS[kind_of(wait.asked)]} {wait.id} is over: it was answered, expired or cancelled"
        )
        raise FailedPrecondition(message, "WAIT_OVER")
    return bool(closed.rowcount)


async def claim_overdue(database: Database, limit: int) -> list[Wait]:
    """Each is claimed by one replica, and falls due again if that one does not close it."""
    claimed = [row.id for row in await _OVERDUE.take(database, limit)]
    if not claimed:
        return []
    async with database.connection() as connection:
        rows = await connection.execute(_with_records().where(waits.c.id.in_(claimed)))
    return [_to_wait(row) for row in rows]


async def list_approvals(
    database: Database, visibility: Visibility, session: str, request: ListApprovalsRequest, caller: Caller
) -> ListApprovalsResponse:
    query = _with_records().where(_OPEN, waits.c.kind == APPROVAL, visibility.condition())
    query = query.add_columns(_of_top_session(roots.c.user).label("user"))
    if request.user:
        owned = select(roots.c.id).filter_by(tenant=caller.tenant, user=request.user)
        query = query.where(waits.c.tenant == caller.tenant, waits.c.session.in_(owned))
    if caller.agents:
        query = query.where(_of_top_session(literal_column(AGENT_NAME)).in_(caller.agents))
    if session:
        query = query.where(_in_session_or_children(session))
    async with database.connection() as connection:
        rows, token = await page(
            connection,
            query,
            waits.c.ordinal,
            request,
            newest_first=False,
            row_bytes=func.length(records.c.body),
        )
    listed, stored_bytes = ListApprovalsResponse(next_page_token=token), 0
    for row, wait in zip(rows, map(_to_wait, rows), strict=True):
        listed.approvals.add(
            tenant=wait.tenant,
            session=row.top_session or wait.session,
            turn=row.top_turn or wait.asked.turn,
            asked=wait.asked.approval_asked,
            child=row.top_session and wait.session,
            user=row.user,
        )
        # The response holds the arguments and the preview in full, so they count towards the page.
        asked = wait.asked.approval_asked
        stored_bytes += asked.call.arguments.stored.size + asked.preview.stored.size
        if stored_bytes >= PAGE_BYTES and row is not rows[-1]:
            listed.next_page_token = str(row.ordinal)
            break
    return listed


def _of_top_session(column: ColumnElement[str]) -> ColumnElement[str]:
    is_top = (roots.c.tenant == waits.c.tenant) & (
        roots.c.id == func.coalesce(waits.c.top_session, waits.c.session)
    )
    return select(column).select_from(roots).where(is_top).correlate(waits).scalar_subquery()


def _in_session_or_children(session: str) -> ColumnElement[bool]:
    return (waits.c.session == session) | (waits.c.top_session == session)


def _with_records() -> Select[*tuple[Any, ...]]:
    same = (
        (records.c.tenant == waits.c.tenant)
        & (records.c.session == waits.c.session)
        & (records.c.seq == waits.c.seq)
    )
    return select(waits, records.c.body).join(records, same)


def _to_wait(row: AnyRow) -> Wait:
    return Wait(row.id, row.tenant, row.session, Record.FromString(row.body))
