"""The effect ledger: a call is recorded before it starts, has one leased owner, and gets one result."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Integer,
    Interval,
    Text,
    Update,
    all_,
    bindparam,
    case,
    delete,
    exists,
    func,
    literal,
    literal_column,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.api.execution.v1 import execution_pb2 as pb
from retinue.api.execution.v1.rewinds_pb2 import TurnGroup
from retinue.core.errors import FailedPrecondition
from retinue.core.journal import reports, results
from retinue.execution.tables import RUNNING, calls, fences, owed_commits, readings, workspaces
from retinue.runtime.database.connections import Database
from retinue.runtime.database.paging import page
from retinue.runtime.database.statements import Statement, given

# Purging a session fences off every possible turn, so that no late call can run.
EVERY_TURN = 2**31 - 1
# By the columns `state` and `happened`.
_STATES = {
    ("running", None): pb.CALL_STATE_RUNNING,
    ("finished", None): pb.CALL_STATE_FINISHED,
    ("unknown", None): pb.CALL_STATE_UNKNOWN,
    ("unknown", True): pb.CALL_STATE_HAPPENED,
    ("unknown", False): pb.CALL_STATE_NOT_HAPPENED,
}
# Nobody could renew while the database was down, so after its restart each owner gets a new lease.
_lease_start = func.greatest(calls.c.lease_time, func.pg_postmaster_start_time())
_EXPIRED = _lease_start < func.now() - bindparam("lease", type_=Interval)


def _update_running(*conditions: ColumnElement[bool]) -> Update:
    """A turn may have several running calls, so they are locked in one order, to avoid deadlocks."""
    locked = select(calls.c.ordinal).where(RUNNING, *conditions).order_by(calls.c.ordinal).with_for_update()
    return update(calls).where(RUNNING, calls.c.ordinal.in_(locked.correlate(None)))


_session = given("tenant", "session")
_key = given("tenant", "session", "turn", "step", "position")
_turn = bindparam("through", type_=Integer)
# Locks the session's fence, closes all turns through the given one, and returns the last that is closed.
_raise_fence = (
    insert(fences)
    .values(**_session, closed_turn=_turn)
    .on_conflict_do_update(
        index_elements=list(_session), set_={"closed_turn": func.greatest(fences.c.closed_turn, _turn)}
    )
    .returning(fences.c.closed_turn)
)
_RAISE_FENCE = Statement(_raise_fence)
_LOCK_CALL = Statement(
    select(calls.c.result, calls.c.owner, calls.c.safe_to_repeat, calls.c.runner, _EXPIRED.label("expired"))
    .filter_by(**_key)
    .with_for_update()
)
_new = {
    name: bindparam(name, type_=calls.c[name].type)
    for name in (*_key, "owner", "tool", "workspace", "safe_to_repeat", "runner")
} | {"state": literal("running")}
# A call that is over or was told to stop, but still has processes in the workspace.
_has_leftover_processes = exists().where(
    calls.c.tenant == _new["tenant"],
    calls.c.workspace == _new["workspace"],
    RUNNING,
    (calls.c.result.is_not(None) & calls.c.background.is_(None)) | calls.c.stop_wanted,
)
_must_wait = bindparam("has_effects", type_=Boolean) & _has_leftover_processes
_may_start = (_raise_fence.cte().c.closed_turn < _key["turn"]) & ~_must_wait
# The lock makes a new call wait for a deletion of its workspace that is under way, and the other way round.
_locked_workspace = (
    select(workspaces.c.id)
    .filter_by(id=_new["workspace"])
    .with_for_update(read=True, key_share=True)
    .scalar_subquery()
)
_row = _new | {"workspace": func.coalesce(_locked_workspace, _new["workspace"])}
_commit_columns = ("tenant", "session", "turn", "workspace")
_inserted = (
    insert(calls)
    .from_select(list(_row), select(*_row.values()).where(_may_start))
    .on_conflict_do_nothing()
    .returning(*calls.c[_commit_columns])
    .cte()
)
_if_commit_needed = select(_inserted).where(bindparam("needs_commit", type_=Boolean))
_pending_commit = insert(owed_commits).from_select(_commit_columns, _if_commit_needed)
_INSERT_CALL = Statement(select(_inserted).add_cte(_pending_commit.on_conflict_do_nothing().cte()))
_SETTLE = Statement(
    update(calls)
    .filter_by(**_key, **given("owner"))
    .values(
        result=func.coalesce(calls.c.result, bindparam("proposed")),
        state=case(
            (RUNNING & bindparam("processes_gone", type_=Boolean), bindparam("final")), else_=calls.c.state
        ),
    )
    .returning(calls.c.result)
)
_CLOSE = Statement(
    update(owed_commits)
    .filter_by(**_session)
    .where(owed_commits.c.turn <= _turn)
    .values(close_time=func.now())
    .returning(owed_commits.c.turn)
    .add_cte(
        _update_running(*(calls.c[name] == value for name, value in _session.items()), calls.c.turn <= _turn)
        .values(stop_wanted=True)
        .cte()
    )
)
_has_no_result = calls.c.result.is_(None)
_unknown = results.outcome_unknown("the service that ran this call stopped in the middle of it")
_EXPIRE = Statement(
    update(calls)
    .where(RUNNING, _EXPIRED, ~_has_no_result | ~calls.c.safe_to_repeat | calls.c.stop_wanted)
    .where(calls.c.owner != all_(bindparam("live_owners")))
    .where(calls.c.runner.is_(None) | ~bindparam("has_pods", type_=Boolean))
    .values(
        state=case((_has_no_result, "unknown"), else_="finished"),
        result=func.coalesce(calls.c.result, _unknown.SerializeToString()),
    )
)
# A worker's retry takes over the other calls in pods, as only it has their requests.
_abandoned = (
    select(calls.c.ordinal)
    .where(RUNNING, _EXPIRED, calls.c.runner.is_not(None), ~_has_no_result | calls.c.stop_wanted)
    .where(calls.c.owner != all_(bindparam("live_owners")))
    .with_for_update(skip_locked=True)
)
_ADOPT = Statement(
    update(calls)
    .where(RUNNING, calls.c.ordinal.in_(_abandoned.correlate(None)))
    .values(owner=func.concat(bindparam("prefix", type_=Text), calls.c.ordinal), lease_time=func.now())
    .returning(*calls.c[(*_key, "owner", "workspace", "runner", "stop_wanted")])
)
_ENTRIES = select(*(column for column in calls.c if column.name not in ("result", "background")))


@dataclass(frozen=True)
class Key:
    tenant: str
    session: str
    turn: int
    step: int
    position: int


@dataclass(frozen=True)
class Granted:
    runner: str = ""
    """Where an earlier owner has sent the call's command, if one has."""


@dataclass(frozen=True)
class Adopted:
    key: Key
    owner: str
    workspace: str
    runner: str
    stop_wanted: bool


class Ledger:
    def __init__(self, database: Database, lease_seconds: float, *, has_pods: bool = False) -> None:
        self._database, self._has_pods = database, has_pods
        self._lease = timedelta(seconds=lease_seconds)

    async def claim(
        self,
        key: Key,
        owner: str,
        tool: ToolSpec,
        workspace: str,
        *,
        needs_commit: bool,
        in_pod: bool = False,
    ) -> Granted | ToolResult | None:
        """None means that the caller must wait and ask again."""
        values = dict(vars(key), owner=owner, workspace=workspace, needs_commit=needs_commit, through=0)
        values.update(tool=tool.name, safe_to_repeat=tool.safe_to_repeat, has_effects=tool.has_side_effects)
        async with self._database.connection() as connection:
            if await _INSERT_CALL.first(connection, **values, runner="" if in_pod else None):
                return Granted()
        return await self._claim_existing(key, owner)

    async def _claim_existing(self, key: Key, owner: str) -> Granted | ToolResult | None:
        async with self._database.transaction() as tx:
            fence = await _RAISE_FENCE.first(tx, **vars(key), through=0)
            entry = await _LOCK_CALL.first(tx, **vars(key), lease=self._lease)
            if entry and entry.result is not None:
                return ToolResult.FromString(entry.result)
            if fence.closed_turn >= key.turn:
                raise FailedPrecondition(f"turn {key.turn} of {key.session} has ended", "TURN_ENDED")
            can_move = entry and (entry.safe_to_repeat or (self._has_pods and entry.runner is not None))
            # The owner finds its own entry if it inserted one but the database's reply was lost.
            if not entry or not (entry.owner == owner or (entry.expired and can_move)):
                return None
            await tx.execute(update(calls).filter_by(**vars(key)).values(owner=owner, lease_time=func.now()))
        return Granted(entry.runner or "")

    async def record_runner(self, key: Key, owner: str, runner: str) -> bool:
        """Call it before sending the command there. Returns False if the call is no longer the owner's."""
        change = update(calls).filter_by(**vars(key), owner=owner).where(RUNNING).values(runner=runner)
        async with self._database.connection() as connection:
            return bool((await connection.execute(change)).rowcount)

    async def has_moved(self, key: Key, owner: str) -> bool:
        other = select(calls.c.turn).filter_by(**vars(key)).where(calls.c.owner != owner)
        async with self._database.connection() as connection:
            return bool(await connection.scalar(select(other.exists())))

    async def hand_over(self, owners: Collection[str]) -> None:
        """End the leases of `owners` now, so that no replica has to wait for that."""
        change = _update_running(calls.c.owner.in_(owners)).values(lease_time=func.now() - 2 * self._lease)
        async with self._database.connection() as connection:
            await connection.execute(change)

    async def adopt(self, live_owners: Collection[str]) -> Sequence[Adopted]:
        """Take over the commands in pods whose lease has expired, and that no worker will ask for again."""
        async with self._database.connection() as connection:
            rows = await _ADOPT.all(
                connection,
                lease=self._lease,
                live_owners=list(live_owners),
                prefix=f"{secrets.token_hex(8)}-",
            )
        return [
            Adopted(
                Key(row.tenant, row.session, row.turn, row.step, row.position),
                row.owner,
                row.workspace,
                row.runner,
                row.stop_wanted,
            )
            for row in rows
        ]

    async def settle(
        self, key: Key, owner: str, result: ToolResult, *, processes_gone: bool
    ) -> ToolResult | None:
        """Store `result` unless the call has one. Returns the stored one, or None if the owner changed."""
        state = "unknown" if result.reason == results.OUTCOME_UNKNOWN else "finished"
        values = dict(proposed=result.SerializeToString(), processes_gone=processes_gone, final=state)
        async with self._database.connection() as connection:
            stored = await _SETTLE.first(connection, **vars(key), owner=owner, **values)
        return None if stored is None else ToolResult.FromString(stored.result)

    async def settle_unknown(self, key: Key, happened: bool) -> bool:
        """Returns whether there is such a call. The first finding stays."""
        change = update(calls).filter_by(**vars(key), state="unknown")
        change = change.values(happened=func.coalesce(calls.c.happened, happened))
        async with self._database.connection() as connection:
            stored = await connection.scalar(change.returning(calls.c.happened))
        if stored not in (None, happened):
            raise reports.settled_otherwise()
        return stored is not None

    async def release(self, key: Key, owner: str) -> None:
        """Remove the entry of a call that was not sent. One whose lease expired keeps its unknown outcome."""
        async with self._database.connection() as connection:
            await connection.execute(delete(calls).filter_by(**vars(key), owner=owner).where(_has_no_result))

    async def renew(self, owners: Collection[str]) -> set[str]:
        """Extend the leases of `owners`, and return those whose calls should go on."""
        change = _update_running(calls.c.owner.in_(owners)).values(lease_time=func.now())
        async with self._database.connection() as connection:
            rows = await connection.execute(change.returning(calls.c.owner, calls.c.stop_wanted))
        return {row.owner for row in rows if not row.stop_wanted}

    async def expire(self, live_owners: Collection[str] = ()) -> None:
        """End the calls whose lease has expired, except those that may be taken over.

        A stall of this replica or of the database can outlast a lease, so `live_owners` are left alone.
        """
        async with self._database.connection() as connection:
            await _EXPIRE.run(
                connection, lease=self._lease, live_owners=list(live_owners), has_pods=self._has_pods
            )

    async def close(self, tenant: str, session: str, turn: int) -> bool:
        """Fence off the turns up to `turn`, and stop their calls. Returns whether it needs a commit."""
        turns = dict(tenant=tenant, session=session, through=turn)
        async with self._database.transaction() as tx:
            await _RAISE_FENCE.run(tx, **turns)
            return any(row.turn == turn for row in await _CLOSE.all(tx, **turns))

    async def results(self, tenant: str, session: str, turn: int, step: int) -> dict[int, ToolResult | None]:
        query = select(calls.c.position, calls.c.result).filter_by(
            tenant=tenant, session=session, turn=turn, step=step
        )
        async with self._database.connection() as connection:
            rows = await connection.execute(query)
        return {
            row.position: None if row.result is None else ToolResult.FromString(row.result) for row in rows
        }

    async def list(self, request: pb.ListCallsRequest, tenant: str | None = None) -> pb.ListCallsResponse:
        query = _ENTRIES if tenant is None else _ENTRIES.filter_by(tenant=tenant)
        for (name, happened), state in _STATES.items():
            if request.state == state:
                query = query.where(
                    calls.c.state == literal_column(f"'{name}'"), calls.c.happened.is_(happened)
                )
        async with self._database.connection() as connection:
            rows, token = await page(connection, query, calls.c.ordinal, request, newest_first=True)
        return pb.ListCallsResponse(calls=map(_entry_of, rows), next_page_token=token)

    async def entries_of(self, tenant: str, group: TurnGroup) -> Sequence[pb.LedgerEntry]:
        is_own = (calls.c.session == group.session) & (calls.c.turn >= min(group.turns, default=EVERY_TURN))
        query = _ENTRIES.filter_by(tenant=tenant).where(is_own | calls.c.session.in_(group.children))
        async with self._database.connection() as connection:
            return [_entry_of(row) for row in await connection.execute(query)]

    async def forget_readings(self, tenant: str, session: str) -> None:
        async with self._database.connection() as connection:
            await connection.execute(delete(readings).filter_by(tenant=tenant, session=session))

    async def workspaces(self, tenant: str, session: str) -> Sequence[str]:
        query = select(calls.c.workspace).filter_by(tenant=tenant, session=session).distinct()
        async with self._database.connection() as connection:
            return (await connection.scalars(query)).all()

    async def erase(self, tenant: str, session: str) -> None:
        async with self._database.transaction() as tx:
            for table in (calls, readings):
                await tx.execute(delete(table).filter_by(tenant=tenant, session=session))
            await tx.execute(
                update(fences).filter_by(tenant=tenant, session=session).values(purge_time=func.now())
            )


def _entry_of(row: Any) -> pb.LedgerEntry:
    return pb.LedgerEntry(
        tenant=row.tenant,
        key=pb.CallKey(session=row.session, turn=row.turn, step=row.step, position=row.position),
        tool=row.tool,
        state=_STATES[row.state, row.happened],
        start_time=row.start_time,
    )
