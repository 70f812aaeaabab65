"""Schedules on the real stack. A test makes one due by moving its row into the past."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from retinue.api.auth.v1.tokens_pb2 import RevokeUserTokensRequest
from retinue.api.memory.v1.memory_pb2 import ListSegmentsRequest
from retinue.api.sessions.v1 import schedules_pb2 as pb
from retinue.api.sessions.v1 import sessions_pb2
from retinue.api.sessions.v1.agents_pb2 import FILTER_STAGE_INPUT, Filter, ToolNames
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_TRUSTED_CONTACT
from retinue.api.sessions.v1.turns_pb2 import TurnKey
from retinue.core import errors, scopes
from retinue.models.scripted import Call, Say
from tests.support.channels import Receiver, add, write
from tests.support.histories import history_of
from tests.support.journals import all_of, define, journal, outcome
from tests.support.memories import until_remembered
from tests.support.models import Gate, shell
from tests.support.schedules import (
    RARELY,
    create,
    endings,
    get,
    in_temporal,
    listed,
    make_due,
    trigger,
    until_gone_from_temporal,
    until_in_temporal,
    until_it_has,
)
from tests.support.tenants import rows_holding
from tests.support.waiting import until

SECRET = "Thaumatrope"
ACTIVE, PAUSED, FINISHED = pb.SCHEDULE_STATE_ACTIVE, pb.SCHEDULE_STATE_PAUSED, pb.SCHEDULE_STATE_FINISHED
FOLLOW_UP = "schedule_follow_up"


@pytest.fixture
async def session(client):
    return (await client.session()).id


@pytest.fixture
async def worker(stack, tenant):
    async with stack.client(tenant, [scopes.INTERNAL]) as worker:
        yield worker.schedules


@pytest.fixture
def fire(stack, worker):
    """Makes a schedule due, and then calls as three workflows would that race each other."""

    async def fire(schedule, ago="1 second"):
        make_due(stack, schedule, ago)
        await asyncio.gather(*(worker.FireSchedule(pb.FireScheduleRequest(id=schedule.id)) for _ in range(3)))

    return fire


async def test_a_timer_sends_one_message_that_neither_temporal_nor_memory_gets(stack, client, model, session):
    asked = dict(text=f"I always drink {SECRET} tea.", delay="0.5s", request_id="once")
    schedule = await create(client, session, **asked)
    await endings(client, session, 1)
    assert "<system_message" in model.seen[0].messages[-1].text
    assert SECRET in model.seen[0].messages[-1].text

    again = await create(client, session, **asked)
    assert (again.id, again.state, again.firings, again.text) == (schedule.id, FINISHED, 1, "")
    assert again.last_time.ToNanoseconds() >= schedule.next_time.ToNanoseconds()
    assert not await listed(client)
    assert await listed(client, include_finished=True) == [again]
    with pytest.raises(errors.AlreadyExists):
        await create(client, session, **asked | {"delay": "1h"})

    history = await history_of(stack, f"schedule/{schedule.id}")
    assert not any(SECRET.encode() in event.SerializeToString() for event in history.events)
    await until_remembered(stack, session, 1)
    segments = (await client.memory.ListSegments(ListSegmentsRequest())).segments
    assert [each.message.text for each in segments] == ["Done."]
    assert not model.distilled


async def test_a_temporal_schedule_fires_a_cron_and_missed_times_make_one_turn(stack, client, session):
    schedule = await create(client, session, SECRET, cron=RARELY, time_zone="Asia/Kolkata")
    (described,) = await until_in_temporal(stack, schedule)
    assert described.info.next_action_times[0] == schedule.next_time.ToDatetime(UTC)
    assert SECRET.encode() not in described.raw_description.SerializeToString()

    make_due(stack, schedule, "13 years")
    await (await stack.temporal()).get_schedule_handle(described.id).trigger()
    await endings(client, session, 1)
    fired = await get(client, schedule)
    assert (fired.firings, fired.next_time) == (1, schedule.next_time)


async def test_what_temporal_has_lost_fires_and_is_made_again(stack, client, session):
    regular, once = await create(client, session, cron=RARELY), await create(client, session, delay="2d")
    await until_in_temporal(stack, regular, once)
    temporal = await stack.temporal()
    await temporal.get_schedule_handle(f"schedule/{regular.id}").delete()
    await temporal.get_workflow_handle(f"schedule/{once.id}").terminate()
    for schedule in (regular, once):
        make_due(stack, schedule, overdue=True)
    await endings(client, session, 2)
    await until_in_temporal(stack, regular)
    assert [each.firings for each in await listed(client, include_finished=True)] == [1, 1]


@pytest.mark.slow
async def test_pause_resume_and_delete(stack, client, session, fire):
    regular, once = await create(client, session, cron=RARELY), await create(client, session, delay="2d")
    described, _ = await until_in_temporal(stack, regular, once)
    for schedule in (regular, once):
        await client.schedules.PauseSchedule(pb.PauseScheduleRequest(id=schedule.id))
    await until_gone_from_temporal(stack, regular, once)
    # As if Temporal were restored to before the pause.
    await (await stack.temporal()).create_schedule(described.id, described.schedule)
    for schedule in (regular, once):
        await fire(schedule)
    assert not await journal(client, session)
    assert not await in_temporal(stack, regular)

    for schedule in (regular, once):
        await client.schedules.ResumeSchedule(pb.ResumeScheduleRequest(id=schedule.id))
    await until_it_has(client, once, state=FINISHED, firings=1)
    await until_in_temporal(stack, regular)
    assert await listed(client) == [regular]
    with pytest.raises(errors.FailedPrecondition, match="has finished"):
        await client.schedules.PauseSchedule(pb.PauseScheduleRequest(id=once.id))

    for _ in range(2):
        await client.schedules.DeleteSchedule(pb.DeleteScheduleRequest(id=regular.id))
    await until_gone_from_temporal(stack, regular)
    with pytest.raises(errors.NotFound):
        await get(client, regular)
    await endings(client, session, 1)


async def test_a_firing_queues_behind_a_turn_and_is_skipped_while_the_last_one_still_waits(
    client, model, session, fire
):
    gate = Gate()
    model.in_order(gate.then("First."), "Done.")
    schedule = await create(client, session, cron=RARELY)
    for _ in range(3):
        await fire(schedule)
    found = await get(client, schedule)
    assert (found.firings, found.skipped, found.reason) == (2, 1, "overlap")
    gate.open()
    await endings(client, session, 2)
    assert len(await all_of(client, session, "user_message")) == 2


@pytest.mark.slow
async def test_each_firing_may_get_a_new_session(client, model, fire):
    gate = Gate()
    model.in_order(gate.then("First."), "Done.")
    options = sessions_pb2.SessionOptions(user="ana", labels={"kind": "report"})
    schedule = await create(client, cron=RARELY, new_session=options)
    await fire(schedule)
    await fire(schedule)
    gate.open()
    await endings(client, (await get(client, schedule)).last_session, 1)
    await fire(schedule)
    found = await get(client, schedule)
    await endings(client, found.last_session, 1)
    assert (found.firings, found.skipped) == (2, 1)
    sessions = (await client.sessions.ListSessions(sessions_pb2.ListSessionsRequest(user="ana"))).sessions
    assert [(each.last_turn, each.labels["kind"]) for each in sessions] == [(1, "report")] * 2
    assert (await listed(client, user="ana"), await listed(client, user="bo")) == ([found], [])


@pytest.mark.slow
async def test_a_purge_is_over_only_when_temporal_has_lost_the_schedules(stack, client, session):
    text = f"{SECRET} {session}"
    made = [await create(client, session, text, cron=RARELY), await create(client, session, text, delay="2d")]
    await until_in_temporal(stack, *made)

    async def is_erased():
        return (await client.sessions.PurgeSession(sessions_pb2.PurgeSessionRequest(session=session))).erased

    await until(is_erased)
    assert not any([await in_temporal(stack, each) for each in made])
    assert not rows_holding(stack, text, *(each.id for each in made))


async def test_a_closed_session_ends_its_schedules(client, session, fire):
    schedule = await create(client, session, cron=RARELY)
    await client.sessions.CloseSession(sessions_pb2.CloseSessionRequest(session=session))
    await fire(schedule)
    found = await get(client, schedule)
    assert (found.state, found.reason, found.firings) == (FINISHED, "session_closed", 0)
    with pytest.raises(errors.FailedPrecondition, match="is closed"):
        await create(client, session, delay="1h")


@pytest.mark.slow
async def test_a_firing_that_was_due_in_a_restored_database_is_not_repeated(stack, client, session, fire):
    schedule = await create(client, session, cron=RARELY)
    stack.sql("UPDATE sessions.schedules SET origin = '' WHERE id = %s", schedule.id)
    await fire(schedule)
    assert (await get(client, schedule)).reason == "restored"
    assert not await journal(client, session)
    await fire(schedule)
    await endings(client, session, 1)


async def test_input_filters_apply_before_the_text_is_stored(client, model, session):
    await define(client, model, filters=[Filter(stage=FILTER_STAGE_INPUT, replace=SECRET)])
    assert SECRET not in (await create(client, session, f"Say {SECRET}.", delay="1h")).text


async def test_limits_and_bad_requests(stack, client, tenant, session):
    made = await asyncio.gather(
        *(create(client, session, delay="9d") for _ in range(22)), return_exceptions=True
    )
    refused = [each for each in made if isinstance(each, Exception)]
    assert [each.reason for each in refused] == ["TOO_MANY_SCHEDULES"] * 2
    for problem, fields in {
        "empty": dict(text=" "),
        "8000": dict(text="x" * 8001),
        "IANA": dict(time_zone="Mars/Olympus"),
        "share a name": dict(new_session=sessions_pb2.SessionOptions(name="daily")),
        "not both": dict(session=session, new_session=sessions_pb2.SessionOptions(agent="assistant")),
    }.items():
        with pytest.raises(errors.InvalidArgument, match=problem):
            await create(client, delay="1h", **fields)
    with pytest.raises(errors.NotFound, match="nobody"):
        await create(client, delay="1h", new_session=sessions_pb2.SessionOptions(agent="nobody"))
    async with stack.client(tenant, ["sessions.write"]) as writer:
        with pytest.raises(errors.PermissionDenied, match="approvals"):
            await create(writer, delay="1h", pre_approved=True)


@pytest.mark.slow
async def test_a_schedule_approves_calls_only_if_its_creator_said_so(client, model, session, fire):
    model.each_turn(shell("true"), "Done.")
    for turn, pre_approved in enumerate((False, True), 1):
        await fire(await create(client, session, delay="1h", pre_approved=pre_approved))
        await endings(client, session, turn)
    assert [each.reason for each in await all_of(client, session, "tool_result")] == ["permission_denied", ""]


@pytest.mark.slow
async def test_revoking_a_token_pauses_its_schedules_and_the_follow_ups_of_its_turns(
    stack, client, tenant, model, session, fire
):
    await define(client, model, tools=ToolNames(names=[FOLLOW_UP]))
    model.in_order(Call(FOLLOW_UP, {"text": "Ask again.", "delay": "2d"}), "Done.")
    kept, token = await create(client, session, cron=RARELY), stack.token(tenant)
    async with stack.client_with(token) as leaver:
        await create(leaver, session, cron=RARELY, pre_approved=True)
        await outcome(leaver, session=session)
    assert (await asyncio.to_thread(stack.run, "token", "revoke", token)).returncode == 0
    _, own, planned = await listed(client)
    for schedule in (own, planned):
        await until_it_has(client, schedule, state=PAUSED, reason="token_revoked")
    assert (await get(client, kept)).state == ACTIVE

    async with stack.client(tenant, ["sessions.write"]) as writer:
        with pytest.raises(errors.PermissionDenied, match="approvals"):
            await writer.schedules.ResumeSchedule(pb.ResumeScheduleRequest(id=own.id))
        with pytest.raises(errors.PermissionDenied, match="approvals"):
            await trigger(writer, own)
    with pytest.raises(errors.FailedPrecondition, match="revoked"):
        await trigger(client, own)
    await client.schedules.ResumeSchedule(pb.ResumeScheduleRequest(id=own.id))
    await fire(own)
    await endings(client, session, 2)


async def test_an_agent_plans_a_follow_up_once_and_passes_on_no_approval(
    client, model, session, worker, fire
):
    await outcome(client, session=session)
    assert FOLLOW_UP not in json.dumps(model.seen[0].body["tools"])
    await define(client, model, tools=ToolNames(names=[FOLLOW_UP, "shell"]))
    gate, text = Gate(), "Ask whether the parcel came."
    calls = [Call(FOLLOW_UP, {"text": text} | when) for when in ({"delay": "2d"}, {"time": "2001-01-01"}, {})]
    model.in_order(Say(calls=calls), gate.then("I will."), shell("true"), "Did it come?")
    answer = await client.ask("Check later.", session=session, pre_approved=True)
    await until(gate.reached)
    key, timing = TurnKey(session=session, turn=2), pb.Timing(delay="2d")
    retried = await worker.PlanFollowUp(pb.PlanFollowUpRequest(key=key, step=1, text=text, timing=timing))
    gate.open()
    await answer.result()
    (planned,) = await listed(client)
    assert (planned, planned.follow_up, planned.text) == (retried.schedule, True, text)
    assert (planned.next_time.ToDatetime(UTC) - datetime.now(UTC)).days == 1
    said = (planned.id, "has passed", "either `delay` or `time`")
    assert [sum(words in each for each in model.results) for words in said] == [1, 1, 1]

    await fire(planned)
    assert (await endings(client, session, 3))[-1].answer.value == "Did it come?"
    assert (await all_of(client, session, "tool_result"))[-1].reason == "permission_denied"


@pytest.mark.slow
async def test_follow_ups_have_a_daily_limit_even_if_they_are_over(stack, client, model, session):
    await define(client, model, tools=ToolNames(names=[FOLLOW_UP]))
    model.each_turn(Say(calls=[Call(FOLLOW_UP, {"text": f"{n}", "delay": "9d"}) for n in range(13)]), "Done.")
    for _ in range(2):
        await outcome(client, session=session)
        for each in await listed(client):
            await client.schedules.DeleteSchedule(pb.DeleteScheduleRequest(id=each.id))
    assert sum("in the last 24 hours" in each for each in model.results) == 2


@pytest.mark.slow
async def test_a_contacts_follow_up_has_their_trust_and_reaches_their_chat(
    stack, client, tenant, model, fire
):
    await define(
        client, model, tools=ToolNames(names=[FOLLOW_UP]), contact_tools=ToolNames(names=[FOLLOW_UP])
    )
    model.in_order(Call(FOLLOW_UP, {"text": "Remind Sam.", "delay": "1h"}), "I will.", "Sam, it is time.")
    await add(client, "sam")
    with Receiver() as receiver:
        await receiver.serve(stack, tenant)
        session = (await write(client, "sam", "Remind me in an hour.")).session
        await endings(client, session, 1)
        await fire(*await listed(client))
        assert [each["text"] for each in await receiver.wait_for("reply", 2)] == [
            "I will.",
            "Sam, it is time.",
        ]
    last = [each for each in await journal(client, session) if each.HasField("user_message")][-1].provenance
    assert (last.trust, last.system_source) == (TRUST_CLASS_TRUSTED_CONTACT, "schedule")


@pytest.mark.slow
async def test_a_users_token_reaches_only_the_schedules_of_its_sessions(stack, client, tenant, model):
    await define(client, model, "other")
    places = [("ana", "assistant"), ("ana", "other"), ("bo", "assistant"), ("", "assistant")]
    sessions = [(await client.session(agent, user=user, agent=agent)).id for user, agent in places]
    hers, *others = [await create(client, each, delay="9d", pre_approved=True) for each in sessions]
    others.append(await create(client, delay="9d", user="ana"))
    async with stack.client_with(stack.user_token(tenant, "ana", agents=["assistant"])) as ana:
        own = await create(ana, "assistant", delay="9d")
        assert await listed(ana) == [hers, own]
        for other in others:
            for action in ("Get", "Pause", "Resume", "Delete"):
                request = getattr(pb, f"{action}ScheduleRequest")(id=other.id)
                with pytest.raises(errors.NotFound):
                    await getattr(ana.schedules, f"{action}Schedule")(request)
        await ana.schedules.PauseSchedule(pb.PauseScheduleRequest(id=hers.id))
        for refused in (
            create(ana, delay="9d"),
            create(ana, "assistant", delay="9d", pre_approved=True),
            ana.schedules.ResumeSchedule(pb.ResumeScheduleRequest(id=hers.id)),
            trigger(ana, own),
        ):
            with pytest.raises(errors.PermissionDenied):
                await refused
    await client.tokens.RevokeUserTokens(RevokeUserTokensRequest(user="ana"))
    await until_it_has(client, own, state=PAUSED, reason="token_revoked")
    assert [(await get(client, each)).state for each in others] == [ACTIVE] * 4


async def test_the_routes(client, http, session):
    body = {"session": session, "text": "Report.", "cron": "0 9 29 2 *", "timeZone": "Europe/Paris"}
    made = (await http.post("/v1/schedules", json=body)).raise_for_status().json()["schedule"]
    assert datetime.fromtimestamp(made["nextTime"] / 1000, UTC).hour == 8
    path = f"/v1/schedules/{made['id']}"
    for action, state in (("pause", "paused"), ("resume", "active")):
        assert (await http.post(f"{path}/{action}")).json()["schedule"]["state"] == state
    assert (await http.get("/v1/schedules", params={"session": session})).json()["schedules"] == [made]
    assert (await http.post("/v1/schedules", json=body | {"cron": "daily"})).status_code == 400
    assert (await http.delete(path)).status_code == 200
    assert (await http.get(path)).status_code == 404
