"""Creating schedules, making them due, and seeing what Temporal holds of them."""

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from retinue.api.sessions.v1 import schedules_pb2 as pb
from tests.support.journals import all_of
from tests.support.waiting import until

# It is never due while a test runs, unless that is on 29 February at 03:17 UTC.
RARELY = "17 3 29 2 *"


async def create(client, session="", text="Check in.", *, cron="", delay="", time_zone="", **fields):
    timing = pb.Timing(cron=cron, delay=delay, time_zone=time_zone)
    request = pb.CreateScheduleRequest(session=session, text=text, timing=timing, **fields)
    return (await client.schedules.CreateSchedule(request)).schedule


async def get(client, schedule):
    return (await client.schedules.GetSchedule(pb.GetScheduleRequest(id=schedule.id))).schedule


async def listed(client, **fields):
    return list((await client.schedules.ListSchedules(pb.ListSchedulesRequest(**fields))).schedules)


async def trigger(client, schedule, request_id=""):
    request = pb.TriggerScheduleRequest(id=schedule.id, request_id=request_id)
    return (await client.schedules.TriggerSchedule(request)).schedule


async def until_it_has(client, schedule, **wanted):
    async def matching():
        found = await get(client, schedule)
        return all(getattr(found, name) == value for name, value in wanted.items()) and found

    return await until(matching)


def make_due(stack, schedule, ago="1 second", *, overdue=False):
    """If `overdue`, sessions also notices that Temporal has not fired it."""
    stack.sql(
        "UPDATE sessions.schedules SET next_time = now() - CAST(%s AS interval), revision = revision + 1, "
        "check_time = now() + CASE WHEN %s THEN interval '0' ELSE interval '1 day' END WHERE id = %s",
        *(ago, overdue, schedule.id),
    )


async def endings(client, session, count):
    async def ended():
        found = await all_of(client, session, "turn_ended")
        return len(found) >= count and found

    return await until(ended)


async def in_temporal(stack, schedule):
    """The description of its Temporal Schedule or of its waiting workflow, if there is one."""
    temporal, name = await stack.temporal(), f"schedule/{schedule.id}"
    try:
        if schedule.cron:
            return await temporal.get_schedule_handle(name).describe()
        found = await temporal.get_workflow_handle(name).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
    return found if found.status == WorkflowExecutionStatus.RUNNING else None


async def until_in_temporal(stack, *schedules):
    return [await until(lambda each=each: in_temporal(stack, each)) for each in schedules]


async def until_gone_from_temporal(stack, *schedules):
    async def are_gone():
        return not any([await in_temporal(stack, each) for each in schedules])

    await until(are_gone)
