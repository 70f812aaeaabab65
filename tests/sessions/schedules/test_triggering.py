"""Firing a schedule ahead of its time."""

import pytest

from retinue.api.sessions.v1 import schedules_pb2 as pb
from retinue.core.errors import FailedPrecondition
from tests.support.journals import all_of
from tests.support.models import Gate
from tests.support.schedules import (
    RARELY,
    create,
    endings,
    get,
    trigger,
    until_gone_from_temporal,
    until_in_temporal,
)


async def test_a_cron_schedule_keeps_its_time_and_state_and_fires_once_for_each_request(client, model):
    session = (await client.session()).id
    schedule = await create(client, session, cron=RARELY)
    await trigger(client, schedule, "first")
    await endings(client, session, 1)
    await client.schedules.PauseSchedule(pb.PauseScheduleRequest(id=schedule.id))
    await trigger(client, schedule, "second")
    await endings(client, session, 2)

    after = await trigger(client, schedule, "first")
    assert (after.firings, after.state, after.next_time) == (2, pb.SCHEDULE_STATE_PAUSED, schedule.next_time)
    assert len(await all_of(client, session, "user_message")) == 2


async def test_a_single_message_is_sent_early_and_not_again(stack, client, model):
    schedule = await create(client, delay="9d")
    await until_in_temporal(stack, schedule)
    fired = await trigger(client, schedule, "once")
    assert (fired.state, fired.firings) == (pb.SCHEDULE_STATE_FINISHED, 1)
    assert await trigger(client, schedule, "once") == fired
    with pytest.raises(FailedPrecondition, match="has finished"):
        await trigger(client, schedule)
    await endings(client, fired.last_session, 1)
    await until_gone_from_temporal(stack, schedule)


async def test_an_overlap_is_refused_and_changes_nothing(client, model):
    gate = Gate()
    model.in_order(gate.then("Late."))
    fired = await trigger(client, await create(client, cron=RARELY))
    with pytest.raises(FailedPrecondition, match="not been answered"):
        await trigger(client, fired)
    assert await get(client, fired) == fired
    gate.open()
