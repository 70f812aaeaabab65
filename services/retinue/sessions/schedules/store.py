"""The rows of schedules. A row whose `check_time` is set is also its own outbox entry for Temporal."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Text,
    Update,
    delete,
    exists,
    func,
    literal,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import ARRAY, array, insert
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import schedules_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance
from retinue.api.sessions.v1.sessions_pb2 import TurnOptions
from retinue.core.errors import Aborted, FailedPrecondition, NotFound, ResourceExhausted
from retinue.runtime.auth.caller import Caller
from retinue.runtime.database.ageing import older_than, run_in_windows
from retinue.runtime.database.connections import Database
from retinue.runtime.database.paging import page
from retinue.runtime.settings.services import Sessions
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import AGENT_NAME, roots, schedule_removals, schedules
from retinue.sessions.turns import restores

ACTIVE, PAUSED = pb.SCHEDULE_STATE_ACTIVE, pb.SCHEDULE_STATE_PAUSED
FINISHED, DELETED = pb.SCHEDULE_STATE_FINISHED, pb.SCHEDULE_STATE_DELETED
IS_PENDING = schedules.c.state.in_([ACTIVE, PAUSED])
TOKEN_REVOKED = "token_revoked"
# How long a finished or deleted schedule still answers a retry of the request that made it.
KEPT_DAYS = 7
# The one who commits a change tells Temporal at once. The sweeper does so if that has not worked by then.
RESEND_AFTER = timedelta(seconds=2)
_COLUMNS = (*schedules.c, restores.is_restored(schedules), func.clock_timestamp().label("now"))
_SHOWN = ("id", "session", "user", "cron", "time_zone", "follow_up", "state", "reason", "firings", "skipped")
_SHOWN_TOO = ("next_time", "last_time", "last_session", "last_message_id", "create_time")


def to_proto(row: AnyRow) -> pb.Schedule:
    schedule = pb.Schedule(**{name: getattr(row, name) for name in (*_SHOWN, *_SHOWN_TOO)})
    schedule.MergeFromString(row.body)
    schedule.creator = Provenance.FromString(row.sender).actor
    schedule.pre_approved = TurnOptions.FromString(row.options).pre_approved
    return schedule


async def find(connection: AsyncConnection, tenant: str, name: str, *, lock: bool = False) -> AnyRow | None:
    """To avoid deadlocks, a session's root is always locked before its schedules."""
    query = select(*_COLUMNS).filter_by(tenant=tenant, id=name)
    return (await connection.execute(query.with_for_update() if lock else query)).first()


def not_found(name: str) -> NotFound:
    return NotFound(f"there is no schedule {name}", "SCHEDULE_NOT_FOUND")


def require_pending(row: AnyRow) -> AnyRow:
    if row.state == FINISHED:
        raise FailedPrecondition(f"the schedule {row.id} has finished; create another", "SCHEDULE_FINISHED")
    return row


async def add(tx: AsyncConnection, **values: Any) -> AnyRow:
    row = insert(schedules).values(**values, state=ACTIVE, origin=restores.THIS_DATABASE)
    return (await tx.execute(row.values(check_time=func.now() + RESEND_AFTER).returning(*_COLUMNS))).one()


async def lock_owner(tx: AsyncConnection, tenant: str, user: str) -> None:
    """Held until the commit, so that concurrent requests cannot exceed a limit."""
    name = f"schedules {tenant} {user}"
    await tx.execute(select(func.pg_advisory_xact_lock(func.hashtextextended(name, 0))))


async def require_room(
    tx: AsyncConnection, limits: Sessions, tenant: str, user: str, session: str | None, *, follow_up: bool
) -> None:
    async def require_under(limit: int, problem: str, *conditions: ColumnElement[bool]) -> None:
        count = select(func.count()).select_from(schedules).where(schedules.c.tenant == tenant, *conditions)
        if (await tx.execute(count)).scalar_one() >= limit:
            raise ResourceExhausted(problem.format(limit), "TOO_MANY_SCHEDULES")

    in_session, of_owner = schedules.c.session == session, schedules.c.user == user
    full = "already has {} schedules, which is the limit; delete one first"
    if session:
        await require_under(limits.schedules_per_session, f"the session {full}", in_session, IS_PENDING)
    if follow_up:
        today = schedules.c.follow_up & ~older_than(schedules.c.create_time, 1)
        problem = "{} follow-ups were planned in this session in the last 24 hours, which is the limit"
        await require_under(limits.follow_ups_per_day, problem, in_session, today)
    limit = limits.schedules_per_user if user else limits.schedules_per_tenant
    await require_under(limit, f"the {'user' if user else 'tenant'} {full}", of_owner, IS_PENDING)


def is_reached_by(user: Caller) -> ColumnElement[bool]:
    """A user's token reaches the schedules of the sessions that it reaches."""
    session = exists().where(roots.c.tenant == schedules.c.tenant, roots.c.id == schedules.c.session)
    if user.agents:
        session = session.where(literal_column(AGENT_NAME).in_(user.agents))
    return (schedules.c.user == user.user) & session


async def require_owned(database: Database, user: Caller, name: str) -> str:
    query = select(schedules.c.id).filter_by(tenant=user.tenant, id=name).where(is_reached_by(user))
    async with database.connection() as connection:
        if not await connection.scalar(query):
            raise not_found(name)
    return name


async def list_page(
    connection: AsyncConnection, caller: Caller, request: pb.ListSchedulesRequest, **equal: str
) -> pb.ListSchedulesResponse:
    shown = schedules.c.state != DELETED if request.include_finished else IS_PENDING
    query = select(schedules).filter_by(tenant=caller.tenant, **equal).where(shown)
    if caller.user:
        query = query.where(is_reached_by(caller))
    size = func.length(schedules.c.body)
    rows, token = await page(
        connection, query, schedules.c.ordinal, request, newest_first=False, row_bytes=size
    )
    return pb.ListSchedulesResponse(schedules=map(to_proto, rows), next_page_token=token)


async def change(connection: AsyncConnection, row: AnyRow, **values: Any) -> AnyRow | None:
    """None if the schedule has changed since `row` was read, or is gone."""
    statement = _changed(values).filter_by(tenant=row.tenant, id=row.id, revision=row.revision)
    return (await connection.execute(statement.returning(*_COLUMNS))).first()


def _changed(values: dict[str, Any]) -> Update:
    if "state" in values:
        values = {"check_time": func.now() + RESEND_AFTER} | values
    if values.get("state") in (FINISHED, DELETED):
        values |= dict(body=b"", next_time=None, grant_keys=[])
    return update(schedules).values(**values, revision=schedules.c.revision + 1, update_time=func.now())


async def set_check_time(database: Database, row: AnyRow, time: object) -> bool:
    """Returns whether the schedule is still as `row` has it."""
    statement = update(schedules).filter_by(tenant=row.tenant, id=row.id, revision=row.revision)
    async with database.connection() as connection:
        return bool((await connection.execute(statement.values(check_time=time))).rowcount)


async def pause_revoked(database: Database, times: Mapping[str, float]) -> None:
    """Pause the schedules whose grant has one of these keys, and is older than that key's time."""
    lists = literal(list(times), ARRAY(Text)), literal(list(times.values()), ARRAY(Double))
    revoked = func.unnest(*lists).table_valued("key", "time").render_derived()
    statement = _changed(dict(state=PAUSED, reason=TOKEN_REVOKED)).where(
        schedules.c.grant_keys.contains(array([revoked.c.key])),
        func.date_part("epoch", schedules.c.grant_time) < revoked.c.time,
        IS_PENDING,
    )
    async with database.connection() as connection:
        await connection.execute(statement.where(schedules.c.reason != TOKEN_REVOKED))


async def adopt_restored(database: Database) -> None:
    """After a restore from backup, Temporal must learn of each schedule again.

    One that is due keeps its origin, because it may have fired after the backup was taken.
    """
    restored = schedules.c.origin != restores.THIS_DATABASE
    is_due = (schedules.c.state == ACTIVE) & (schedules.c.next_time <= func.now())
    statement = update(schedules).where(restored, IS_PENDING, ~is_due)
    await run_in_windows(database, statement.values(origin=restores.THIS_DATABASE, check_time=func.now()))


async def delete_old(database: Database) -> None:
    await run_in_windows(
        database, delete(schedules).where(~IS_PENDING, older_than(schedules.c.update_time, KEPT_DAYS))
    )


async def require_removed(database: Database, tenant: str, **equal: str) -> None:
    """Raise an error that is retried, while Temporal may still hold a schedule whose row is gone."""
    query = select(schedule_removals.c.id).filter_by(tenant=tenant, **equal)
    async with database.connection() as connection:
        if await connection.scalar(query.limit(1)):
            raise Aborted("schedules are still being removed from Temporal", "SCHEDULES_REMAIN")
