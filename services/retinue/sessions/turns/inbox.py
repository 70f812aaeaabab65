"""The inbox: accepted messages, which start a turn at once or wait for the running one."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import bindparam, case, func, insert, select, update

from retinue.api.sessions.v1 import sessions_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import Provenance, Record, TurnStarted
from retinue.core.errors import ResourceExhausted
from retinue.core.journal import reports
from retinue.core.journal.stops import INTERRUPTED
from retinue.runtime.database.statements import Statement, given
from retinue.runtime.telemetry import traces
from retinue.sessions.agents import routing
from retinue.sessions.journal import inputs, roots, signals
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.quotas import plans
from retinue.sessions.tables import SESSION_KEY, inbox, turns
from retinue.sessions.turns import endings, restores

# Only a crash loses a workflow's start, and asking Temporal about every short turn costs as much as a step.
FIRST_CHECK_DELAY = timedelta(seconds=5)
# A turn that has not begun by then has its time limit looked up here, since no workflow knows it yet.
FIRST_STOP_DELAY = timedelta(seconds=2)
_PRIORITY = case({pb.BUSY_MODE_INTERRUPT: 0, pb.BUSY_MODE_STEER: 1}, value=inbox.c.mode, else_=2)
_waiting = (
    select(inbox.c.id, inbox.c.record, inbox.c.options)
    .filter_by(**SESSION_KEY)
    .where(inbox.c.record.is_not(None))
)
_NEXT = Statement(
    _waiting.add_columns(restores.is_restored(inbox)).order_by(_PRIORITY, inbox.c.ordinal).limit(1)
)
HAS_WAITING = _waiting.exists().label("has_waiting")
STEERING = _waiting.filter_by(mode=pb.BUSY_MODE_STEER, met_turn=bindparam("turn"))
_STEERING = Statement(STEERING.order_by(inbox.c.ordinal))
_count = _waiting.with_only_columns(func.count())
_RUNNING = Statement(
    select(
        *(
            select(each).filter_by(**SESSION_KEY).scalar_subquery().label(each.name)
            for each in turns.c["trust", "sender"]
        ),
        _count.scalar_subquery().label("waiting"),
        _count.where(inbox.c.mode == pb.BUSY_MODE_INTERRUPT).scalar_subquery().label("interrupts"),
    )
)
_EARLIER_RESPONSE = Statement(
    select(inbox.c.request_digest, inbox.c.response).filter_by(**SESSION_KEY, **given("id"))
)
_INSERT = Statement(
    insert(inbox)
    .values(SESSION_KEY | given("id", "request_digest", "response", "mode", "met_turn", "record", "options"))
    .values(origin=restores.THIS_DATABASE)
)
_START = Statement(
    insert(turns)
    .values(SESSION_KEY | given("turn", "agent", "first_seq", "trust", "options", "sender", "parent"))
    .values(check_time=func.now() + FIRST_CHECK_DELAY, origin=restores.THIS_DATABASE)
    .values(stop_time=func.now() + FIRST_STOP_DELAY)
    .values(first_agent=bindparam("first_agent"), first_revision=routing.REVISION)
    .returning(turns.c.first_revision)
)


async def submit(
    journal: Journal,
    message: Record,
    request: pb.SubmitMessageRequest,
    max_waiting: int,
    options: bytes = b"",
    when_busy: pb.BusyMode.ValueType = pb.BUSY_MODE_UNSPECIFIED,
) -> pb.SubmitMessageResponse:
    """If the message must wait, `options` and `when_busy` replace those of the request."""
    if earlier := await earlier_response(journal, message, request):
        return earlier
    root = journal.root
    roots.require_revision(root, request)
    roots.require_open(root)
    # A report finishes what an accepted message began.
    if not reports.is_report(message.provenance):
        await plans.admit(
            journal.tx,
            journal.tenant,
            journal.settings,
            message,
            request.options,
            starts_a_turn=not roots.is_busy(root),
            user=root.user,
        )
    journal.accepted_messages += 1
    message.provenance.trace_parent = traces.current()
    response, row = _response_and_row(journal, message, request)
    if roots.is_busy(root):
        row["mode"] = await _handle_busy_session(
            journal, message, when_busy or request.when_busy, max_waiting
        )
        row |= {
            "record": message.SerializeToString(),
            "options": options or request.options.SerializeToString(),
        }
    else:
        await start_turn(journal, message, request.options)
        response.turn, row["options"] = root.active_turn, request.options.SerializeToString()
    await _INSERT.run(journal.tx, **row, response=response.SerializeToString())
    return response


async def earlier_response(
    journal: Journal, message: Record, request: pb.SubmitMessageRequest
) -> pb.SubmitMessageResponse | None:
    row = await _EARLIER_RESPONSE.first(journal.tx, **journal.key, id=message.user_message.message_id)
    if row is None:
        return None
    inputs.require_same_request(row.request_digest, inputs.digest(request))
    return pb.SubmitMessageResponse.FromString(row.response)


async def mark_handled(
    journal: Journal, message: Record, request: pb.SubmitMessageRequest
) -> pb.SubmitMessageResponse:
    """Record a message that was used as the answer to a question, so that a duplicate starts no turn."""
    response, row = _response_and_row(journal, message, request)
    await _INSERT.run(journal.tx, **row, response=response.SerializeToString())
    return response


async def start_next(journal: Journal) -> None:
    while not journal.root.active_turn and (rows := await _dequeue(journal, _NEXT)):
        message, options = Record.FromString(rows[0].record), pb.TurnOptions.FromString(rows[0].options)
        if rows[0].restored:
            _append_turn_start(journal, message, options, revision=0)
            sender = Provenance(trust=message.provenance.trust)
            journal.append(Record(turn=message.turn, provenance=sender, turn_ended=endings.RESTORED))
        else:
            await start_turn(journal, message, options)


async def take_steering(journal: Journal, step: int) -> None:
    turn = journal.root.active_turn
    for row in await _dequeue(journal, _STEERING, turn=turn):
        message = Record.FromString(row.record)
        message.turn, message.step = turn, step
        journal.append(message)


async def _handle_busy_session(
    journal: Journal, message: Record, asked: pb.BusyMode.ValueType, max_waiting: int
) -> pb.BusyMode.ValueType:
    if asked == pb.BUSY_MODE_REJECT:
        roots.require_idle(journal.root)
    running = await _RUNNING.first(journal.tx, **journal.key)
    # During a rewind there is no turn, and so no trust class, to steer or interrupt.
    mode = inputs.effective_busy_mode(asked, message.provenance.trust, running.trust)
    if Provenance.FromString(running.sender or b"").system_source == reports.VERDICT:
        # Someone who happens to write just now does not mean to stop a call that has been approved.
        mode = pb.BUSY_MODE_QUEUE
    # An interrupt goes ahead of the queue, so only other interrupts can leave it no room.
    if (running.interrupts if mode == pb.BUSY_MODE_INTERRUPT else running.waiting) >= max_waiting:
        problem = (
            f"{max_waiting} messages already wait in {roots.display_name(journal.root)}; send this one later"
        )
        raise ResourceExhausted(problem, "QUEUE_FULL")
    if mode == pb.BUSY_MODE_INTERRUPT:
        await signals.enqueue_cancel(journal, INTERRUPTED)
    return mode


def _append_turn_start(journal: Journal, message: Record, options: pb.TurnOptions, revision: int) -> None:
    root, trust = journal.root, message.provenance.trust
    message.turn = root.last_turn + 1
    started = TurnStarted(agent=roots.active_agent(root), interactive=options.interactive, revision=revision)
    journal.append(Record(turn=message.turn, provenance=Provenance(trust=trust), turn_started=started))
    journal.append(message)


async def start_turn(
    journal: Journal, message: Record, options: pb.TurnOptions, as_of: datetime | None = None
) -> None:
    """Claim the next turn, which fixes its agent's revision. A child gives its parent's `as_of`."""
    root, agent = journal.root, roots.active_agent(journal.root)
    row = routing.values_for(agent, roots.rollout_unit(root), as_of)
    if root.parent and root.agent_revision:
        row["pin"] = root.agent_revision
    row |= dict(turn=root.last_turn + 1, agent=agent, first_agent=agent, parent=root.parent)
    row |= dict(first_seq=root.head_seq + 1, trust=message.provenance.trust)
    row |= dict(options=options.SerializeToString(), sender=message.provenance.SerializeToString())
    root.agent_revision = (await _START.first(journal.tx, **journal.key, **row)).first_revision
    _append_turn_start(journal, message, options, root.agent_revision)
    journal.started_turn = message


def _response_and_row(
    journal: Journal, message: Record, request: pb.SubmitMessageRequest
) -> tuple[pb.SubmitMessageResponse, dict[str, Any]]:
    root, name = journal.root, message.user_message.message_id
    row = dict(
        id=name, request_digest=inputs.digest(request), met_turn=root.active_turn, mode=pb.BUSY_MODE_QUEUE
    )
    response = pb.SubmitMessageResponse(session=root.id, message_id=name, after_seq=root.head_seq)
    return response, journal.key | row | dict(record=None, options=None)


async def _dequeue(journal: Journal, query: Statement, **values: int) -> list[AnyRow]:
    rows = await query.all(journal.tx, **journal.key, **values)
    if rows:
        taken = update(inbox).filter_by(**journal.key).where(inbox.c.id.in_([row.id for row in rows]))
        await journal.tx.execute(taken.values(record=None))
    return rows
