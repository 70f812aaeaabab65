"""One tenant's backlog and another tenant's single turn."""

import asyncio
import threading

import pytest

from retinue.models.scripted import Say
from tests.support.journals import define
from tests.support.models import said
from tests.support.stack import LocalStack
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


BACKLOG = 40


async def test_a_turn_overtakes_another_tenants_backlog(tmp_path, models, model):
    allowed, order = threading.Semaphore(0), []

    def script(seen):
        order.append(said(seen))
        allowed.acquire(timeout=90)
        return Say("Done.")

    model.script = script
    narrow = {"RETINUE_WORKER__MAX_ACTIVITIES": "2", "RETINUE_MEMORY__ENABLED": "false"}
    with LocalStack(tmp_path, models.server.url, **narrow) as stack:
        temporal = await stack.temporal()

        async def is_queued(answer):
            found = await temporal.get_workflow_handle(f"turn/{answer.session}/1").describe()
            return found.raw_description.pending_activities

        async def queue(client, text, count):
            await define(client, model)
            answers = await asyncio.gather(*(client.ask(text) for _ in range(count)))
            await until(lambda: _count_is(temporal, text, count))
            for answer in answers:
                await until(lambda answer=answer: is_queued(answer))
            return answers

        async with stack.client("busy") as busy, stack.client("calm") as calm:
            answers = await queue(busy, "busy", BACKLOG) + await queue(calm, "calm", 1)
            while "calm" not in order:
                asked = len(order)
                allowed.release()
                await until(lambda asked=asked: len(order) > asked)
            allowed.release(BACKLOG + 1)
            assert {(await answer.result()).status for answer in answers} == {"completed"}
    assert order.index("calm") < BACKLOG // 4


async def _count_is(temporal, tenant, count):
    return (await temporal.count_workflows(f"RetinueTenant = '{tenant}'")).count == count
