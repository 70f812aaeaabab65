"""Choosing the recorded turns that a backtest reruns."""

import heapq
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, exists, func, literal_column, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1.evaluations_pb2 import TurnSelection
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import SESSION_TYPE_PRIVATE
from retinue.sessions.agents.catalog import split_reference
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import AGENT_NAME, feedback, is_scratch, records, roots

DEFAULT_TURNS = 100
PAGE_SESSIONS, PAGE_TURNS = 500, 200


class ChosenTurn(NamedTuple):
    time: datetime
    session: str
    turn: int
    user: str


async def choose_turns(
    connection: AsyncConnection, tenant: str, agent: str, wanted: TurnSelection
) -> list[ChosenTurn]:
    """Newest first. It reads only the sessions that changed after the oldest turn that it keeps."""
    count, newest = wanted.last or DEFAULT_TURNS, list[ChosenTurn]()
    since = wanted.since.ToDatetime(UTC)
    until = wanted.until.ToDatetime(UTC) if wanted.HasField("until") else datetime.max.replace(tzinfo=UTC)

    def is_too_old(time: datetime) -> bool:
        return time < since or (len(newest) == count and time < newest[0].time)

    async for root in _sessions(connection, tenant, agent, wanted):
        if is_too_old(root.update_time):
            break
        async for start in _turn_starts(connection, tenant, root, wanted):
            if is_too_old(time := start.time.ToDatetime(UTC)):
                break
            if time < until and split_reference(start.turn_started.agent)[0] == agent:
                add = heapq.heappushpop if len(newest) == count else heapq.heappush
                add(newest, ChosenTurn(time, root.id, start.turn, root.user))
    return sorted(newest, reverse=True)


async def _sessions(
    connection: AsyncConnection, tenant: str, agent: str, wanted: TurnSelection
) -> AsyncIterator[AnyRow]:
    """The most recently changed first."""
    query = select(*roots.c["id", "user", "update_time", "last_turn", "active_turn"])
    query = query.filter_by(tenant=tenant, parent="").where(
        (literal_column(AGENT_NAME) == agent) | (roots.c.handed_to == agent),
        roots.c.type != SESSION_TYPE_PRIVATE,
        roots.c.last_turn > 0,
        ~is_scratch(roots.c.id),
    )
    if wanted.user:
        query = query.filter_by(user=wanted.user)
    if wanted.labels:
        query = query.where(roots.c.labels.contains(dict(wanted.labels)))
    if wanted.HasField("until"):
        query = query.where(roots.c.create_time < wanted.until.ToDatetime(UTC))
    if scored := _scored(wanted):
        query = query.where(
            exists().where(feedback.c.tenant == tenant, feedback.c.session == roots.c.id, *scored)
        )
    page = query = query.order_by(roots.c.update_time.desc(), roots.c.id.desc()).limit(PAGE_SESSIONS)
    while rows := (await connection.execute(page)).all():
        for row in rows:
            yield row
        page = query.where(tuple_(roots.c.update_time, roots.c.id) < (rows[-1].update_time, rows[-1].id))


async def _turn_starts(
    connection: AsyncConnection, tenant: str, root: AnyRow, wanted: TurnSelection
) -> AsyncIterator[Record]:
    """Of the ended turns that the session took itself, and did not copy from another. Newest first."""
    numbers = list(range(root.last_turn - bool(root.active_turn), 0, -1))
    if scored := _scored(wanted):
        rated = select(feedback.c.turn).filter_by(tenant=tenant, session=root.id).where(*scored)
        numbers = sorted(set(await connection.scalars(rated)).intersection(numbers), reverse=True)
    message = records.alias()
    next_key = select(message.c.key).filter_by(tenant=tenant, session=root.id, seq=records.c.seq + 1)
    query = select(records.c.body).filter_by(tenant=tenant, session=root.id).order_by(records.c.seq.desc())
    query = query.where(~func.starts_with(next_key.scalar_subquery(), "copy/"))
    for first in range(0, len(numbers), PAGE_TURNS):
        keys = [f"{number}/turn_started" for number in numbers[first : first + PAGE_TURNS]]
        for body in await connection.scalars(query.where(records.c.key.in_(keys))):
            yield Record.FromString(body)


def _scored(wanted: TurnSelection) -> list[ColumnElement[bool]]:
    bounds = {
        "min_score": feedback.c.score >= wanted.min_score,
        "max_score": feedback.c.score <= wanted.max_score,
    }
    return [condition for name, condition in bounds.items() if wanted.HasField(name)]  # type: ignore[arg-type]
