"""Beginning a turn or a step. Each attempt gets a number, the fencing token that its reply must carry."""

from sqlalchemy import Integer, Interval, bindparam, case, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from retinue.api.sessions.v1 import turns_pb2 as pb
from retinue.core.scratch import EVALUATION_COST, is_scratch
from retinue.runtime.database.statements import Statement, given
from retinue.runtime.settings import Settings
from retinue.sessions.journal.root_rows import root_of
from retinue.sessions.journal.roots import require_running
from retinue.sessions.journal.snapshots import turn_snapshot
from retinue.sessions.journal.store import Journals
from retinue.sessions.quotas import cost_limits, limits, plans
from retinue.sessions.tables import SESSION_KEY, TURN_ROOT, roots, turns
from retinue.sessions.turns import inbox
from retinue.sessions.turns import store as turn_store
from retinue.sessions.turns.running import RunningTurn, RunningTurns

_QUOTA_REASONS = {
    f"{whose}{quota}": f"{whose}{reason}"
    for whose in ("", limits.USER_PREFIX)
    for quota, reason in ((limits.TOKENS, "token_quota"), (limits.COST, "cost_quota"))
}
_step = bindparam("step", type_=Integer)
_may_attempt = (turns.c.cancel_reason == "", turns.c.replied_step < _step)
# The lock waits for an append that is in progress, so that the head includes it.
_root = (
    select(roots.c.head_seq)
    .filter_by(tenant=SESSION_KEY["tenant"], id=SESSION_KEY["session"])
    .with_for_update(read=True)
    .cte()
)
_OPEN_ATTEMPT = Statement(
    update(turns)
    .filter_by(**SESSION_KEY, **given("turn"))
    .where(select(_root).exists(), *_may_attempt)
    .values(step=_step, attempt=case((turns.c.step == _step, turns.c.attempt + 1), else_=1))
    .returning(
        turns.c.attempt,
        select(_root.c.head_seq).scalar_subquery().label("head_seq"),
        inbox.STEERING.exists().label("has_steering"),
    )
)
_STILL_OPEN = Statement(
    select(turns.c.attempt).filter_by(**SESSION_KEY, **given("attempt"), step=_step).where(*_may_attempt)
)
_next_step = bindparam("next_step", type_=Integer)
_may_open = (turns.c.step < _next_step) & (turns.c.cancel_reason == "") & ~inbox.STEERING.exists()
OPEN_AHEAD = dict(
    step=case((_may_open, _next_step), else_=turns.c.step),
    attempt=case((_may_open, 1), else_=turns.c.attempt),
)
"""With these values, the write before a step opens its first attempt, unless `begin_step` has work to do."""
_stop_time = case(
    (turns.c.cancel_reason == "", turns.c.start_time + bindparam("stop_after", type_=Interval)),
    else_=turns.c.stop_time,
)
_BEGIN_TURN = Statement(
    update(turns)
    .filter_by(**SESSION_KEY, **given("turn"), snapshot=None)
    .where(TURN_ROOT)
    .values(snapshot=bindparam("proposed"), stop_time=_stop_time, **OPEN_AHEAD)
    .returning(*turn_store.ROOT_AND_TURN.selected_columns)
)


def to_open_ahead(step: int, settings: Settings) -> int:
    """0 for none. Only `begin_step` checks quotas."""
    return 0 if _has_quotas(settings) else step


async def begin_turn(
    journals: Journals, running: RunningTurns, tenant: str, request: pb.BeginTurnRequest
) -> pb.BeginTurnResponse:
    """Store the snapshot unless one is stored."""
    key, settings, limit = request.key, journals.settings, request.snapshot.agent.limits.wall_seconds
    async with journals.database.connection() as connection:
        row = await _BEGIN_TURN.first(
            connection,
            tenant=tenant,
            session=key.session,
            turn=key.turn,
            proposed=request.snapshot.SerializeToString(),
            stop_after=turn_store.stop_interval(limit + settings.sessions.stop_seconds) if limit else None,
            next_step=to_open_ahead(request.next_step, settings),
        )
        if row is None:
            snapshot = await turn_snapshot(connection, tenant, key.session)
            await turn_store.read_running(connection, tenant, key)
            return pb.BeginTurnResponse(snapshot=snapshot)
    running.put(tenant, RunningTurn.of(root_of(row), row))
    echoed = None if request.next_step else request.snapshot
    return pb.BeginTurnResponse(snapshot=echoed, opened_step=row.step, head_seq=row.head_seq)


async def begin_step(journals: Journals, tenant: str, request: pb.BeginStepRequest) -> pb.BeginStepResponse:
    """Opens no attempt if the step has its reply, the turn is being cancelled, or a limit is reached."""
    key, step = request.key, request.step
    async with journals.database.connection() as connection:
        if refusal := await _refusal_by_spending(connection, tenant, request, journals.settings):
            return refusal
        opened = await _OPEN_ATTEMPT.first(
            connection, tenant=tenant, session=key.session, turn=key.turn, step=step
        )
        if opened is None:
            root, turn = await turn_store.read_running(connection, tenant, key)
            return pb.BeginStepResponse(head_seq=root.head_seq, cancel_reason=turn.cancel_reason)
    if request.leaves_steering or not opened.has_steering:
        return pb.BeginStepResponse(attempt=opened.attempt, head_seq=opened.head_seq)
    async with journals.open(tenant, key.session) as journal:
        require_running(journal.root, key.turn)
        # If a later attempt has begun, its model call would not see messages that were appended now.
        if await _STILL_OPEN.first(journal.tx, **journal.key, step=step, attempt=opened.attempt):
            await inbox.take_steering(journal, step)
    return pb.BeginStepResponse(attempt=opened.attempt, head_seq=journal.root.head_seq)


def _has_quotas(settings: Settings) -> bool:
    return any(each.limits_spending for plan in settings.plans.values() for each in plan.all_quotas)


async def _refusal_by_spending(
    connection: AsyncConnection, tenant: str, request: pb.BeginStepRequest, settings: Settings
) -> pb.BeginStepResponse | None:
    has_quotas, has_limits = _has_quotas(settings), request.HasField("cost_limits")
    in_scratch = is_scratch(request.key.session)
    if not in_scratch and (request.is_owed or not (has_quotas or has_limits)):
        return None
    root, turn = await turn_store.read_running(connection, tenant, request.key)
    if turn.replied_step >= request.step:
        return None
    reason = ""
    if in_scratch and await cost_limits.evaluation_is_spent(
        connection, tenant, root.scratch.evaluation, settings
    ):
        reason = EVALUATION_COST
    elif has_limits:
        reason = await cost_limits.reached_limit(connection, tenant, root, request.cost_limits, settings)
    # A caller's message was accepted within the quotas, so they allow the first model call of its turn.
    if has_quotas and not reason and (request.step > 1 or root.parent):
        user = "" if in_scratch else root.user
        reason = _QUOTA_REASONS.get(await plans.exhausted_quota(connection, tenant, settings, user), "")
    if not reason:
        return None
    return pb.BeginStepResponse(
        head_seq=root.head_seq, out_of_tokens=True, out_of_cost="cost" in reason, limit=reason
    )
