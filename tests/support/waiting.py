"""Waiting on a condition."""

import asyncio
import inspect
import time

SECONDS = 60


def eventually(condition):
    deadline = time.monotonic() + SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


async def until(condition):
    deadline = time.monotonic() + SECONDS
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.02)
