"""Reading an agent's revisions, who answers for it, and how its turns have gone."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import false, func, select, true, union_all
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import rollouts_pb2 as pb
from retinue.sessions.agents import routing
from retinue.sessions.agents import store as agent_store
from retinue.sessions.agents.catalog import BUILT_IN
from retinue.sessions.rollouts import pins
from retinue.sessions.tables import FEEDBACK_OUTCOME, agent_drafts, agents, feedback, rollouts, turn_outcomes

MAX_REVISIONS, MAX_CHANGES = 1000, 100


async def get_rollout(connection: AsyncConnection, tenant: str, name: str) -> pb.Rollout:
    if last := await routing.latest_change(connection, tenant, name):
        return _rollout_of(last)
    if await agent_store.list_drafts(connection, tenant, [name]) and not await agent_store.find(
        connection, tenant, name
    ):
        return pb.Rollout(name=name)
    return pb.Rollout(name=name, live_revision=(await agent_store.get(connection, tenant, name)).revision)


async def list_revisions(connection: AsyncConnection, tenant: str, name: str) -> pb.ListRevisionsResponse:
    listed = pb.ListRevisionsResponse(rollout=await get_rollout(connection, tenant, name))
    stored = union_all(
        *(
            select(*table.c["revision", "create_time"], was_live.label("was_live")).where(
                routing.is_named(table, tenant, name)
            )
            for table, was_live in ((agents, true()), (agent_drafts, agent_drafts.c.was_live))
        )
    ).subquery()
    query = select(stored.c.revision, func.min(stored.c.create_time), func.bool_or(stored.c.was_live))
    query = query.group_by(stored.c.revision).order_by(stored.c.revision.desc()).limit(MAX_REVISIONS)
    pinned = await pins.count_sessions(connection, tenant, name)
    in_use = {
        listed.rollout.live_revision: pb.REVISION_STATE_LIVE,
        listed.rollout.candidate_revision: pb.REVISION_STATE_CANDIDATE,
    }
    for revision, time, was_live in await connection.execute(query):
        state = in_use.get(revision, pb.REVISION_STATE_RETIRED if was_live else pb.REVISION_STATE_DRAFT)
        listed.revisions.add(
            revision=revision, state=state, create_time=time, pinned_sessions=pinned.get(revision, 0)
        )
    log = select(rollouts).where(routing.is_named(rollouts, tenant, name)).order_by(rollouts.c.ordinal.desc())
    for row in await connection.execute(log.limit(MAX_CHANGES)):
        actor = row.actor if row.tenant == tenant else ""
        listed.changes.add(action=row.action, rollout=_rollout_of(row), time=row.create_time, actor=actor)
    if live := await agent_store.find(connection, tenant, name):
        owner = routing.INSTALLATION if live.installation_wide else tenant
        if (previous := await previous_revision(connection, owner, name, live.revision)) is not None:
            listed.previous_revision = previous
    return listed


async def previous_revision(
    connection: AsyncConnection, owner: str, name: str, live: int | None
) -> int | None:
    """What the live revision replaced. Rollbacks do not count, so that each goes a step further back."""
    key = dict(tenant=owner, name=name)
    made_live = select(rollouts.c.previous).filter_by(**key, live=live)
    made_live = made_live.where(
        rollouts.c.action.in_((routing.APPLY, routing.PROMOTE)), rollouts.c.previous.is_distinct_from(live)
    )
    previous: int | None
    if row := (await connection.execute(made_live.order_by(rollouts.c.ordinal.desc()).limit(1))).first():
        previous = row.previous
    else:
        # A release without rollouts applied it.
        below = select(func.max(agents.c.revision)).filter_by(**key).where(agents.c.revision < live)
        previous = await connection.scalar(below) or (0 if live and name in BUILT_IN else None)
    # A built-in agent in its place would uncover the tenants' own agents of that name.
    return None if not previous and owner == routing.INSTALLATION else previous


async def read_outcomes(
    connection: AsyncConnection, tenant: str, name: str, since: datetime, limit: int, *, with_pinned: bool
) -> Sequence[Any]:
    """Newest first. A turn that several callers have scored has the mean of their scores."""
    turn = turn_outcomes.c
    query = select(
        *turn["revision", "status", "cost", "seconds", "start_time"],
        func.coalesce(func.nullif(turn.user, ""), turn.top_session).label("unit"),
        select(func.avg(feedback.c.score)).where(FEEDBACK_OUTCOME).scalar_subquery().label("score"),
    )
    query = query.where(turn.tenant == tenant, turn.agent == name, turn.start_time >= since)
    query = query.where(true() if with_pinned else turn.pinned == false())
    return (await connection.execute(query.order_by(turn.start_time.desc()).limit(limit))).all()


def _rollout_of(row: Any) -> pb.Rollout:
    return pb.Rollout(
        name=row.name, live_revision=row.live, candidate_revision=row.candidate, percent=row.percent
    )
