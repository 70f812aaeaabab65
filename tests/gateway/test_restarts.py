"""The gateway keeps no state, so OpenAI's client carries on after it is killed."""

import asyncio

import httpx2
import openai
import pytest

from retinue.models.scripted import Say
from tests.support.models import Gate
from tests.support.openai_clients import client_for, sessions_of, streamed_text
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
STORY = "Once upon a time there was a gateway that kept nothing, and so it lost nothing."


async def read_into(events, stream):
    async for event in stream:
        events.append(event)


async def test_a_stream_is_resumed_and_dropped_requests_are_retried_with_no_second_turn(
    gateway, stack, tenant, client, model
):
    half, waiting = Gate(), Gate()
    model.in_order(Say(STORY, between=lambda piece: piece == 4 and half.hold()), waiting.then("Once."))
    async with client_for(gateway.url, stack.token(tenant), max_retries=12) as api:
        stream, events = await api.responses.create(model="assistant", input="Tell.", stream=True), []
        while "was " not in streamed_text(events):
            events.append(await anext(stream))
        messages = [{"role": "user", "content": "Refund."}]
        dropped = asyncio.gather(
            api.responses.create(model="assistant", input=messages),
            api.chat.completions.create(model="assistant", messages=messages),
        )
        await until(lambda: len(model.seen) == 3)

        await asyncio.to_thread(gateway.restart)
        with pytest.raises((httpx2.TransportError, openai.APIConnectionError)):
            await read_into(events, stream)
        resumed = await api.responses.retrieve(
            events[0].response.id, stream=True, starting_after=events[-1].sequence_number
        )
        half.open()
        waiting.open()
        events += [each async for each in resumed]
        response, completion = await dropped

    assert [each.sequence_number for each in events] == list(range(len(events)))
    assert streamed_text(events) == events[-1].response.output_text == STORY
    assert response.output_text == completion.choices[0].message.content == "Once."
    assert [each.last_turn for each in await sessions_of(client)] == [1, 1, 1]
