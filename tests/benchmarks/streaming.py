"""The CPU and the delay of a streamed piece, from the model to an HTTP watcher, on a split stack.

Run as `python -m tests.benchmarks.streaming [OPTIONS]`. The CPU is that of all the stack's processes, with
PostgreSQL and Temporal, less what they use while as many watched model calls are open and send nothing. It is
set beside what the OpenAI SDK uses for only reading as many streams, on the same kind of event loop. A second
figure also counts what the open calls cost, which is mostly their heartbeats to Temporal.
"""

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import openai
import uvloop

from retinue.api.sessions.v1.sessions_pb2 import CancelTurnRequest
from tests.benchmarks import paced_model
from tests.benchmarks.contestants import wait_for_memory
from tests.benchmarks.load_rig import TENANT, at_most, rig
from tests.benchmarks.meters import against, percentile
from tests.benchmarks.paced_model import MESSAGE, SILENT_MESSAGE
from tests.support.waiting import until

SETTLE_SECONDS = 3
CPU_TARGET, DELAY_TARGET_SECONDS = 1.2, 0.25


@dataclass
class Window:
    """What arrived while all the streams were open."""

    seconds: float
    delays: list[float]
    cpu_seconds: dict[str, float]
    repeated_calls: int = 0
    """Since the streams were opened. Temporal repeats a model call whose heartbeats are late."""


def streaming_rig():
    return rig(model=paced_model, split=True)


async def _watch(stack, session, attempts, delays):
    """A bare HTTP client, so that the watchers leave the cores to the stack."""
    gateway = urlsplit(stack.local.endpoints["http"])
    reader, writer = await asyncio.open_connection(gateway.hostname, gateway.port, limit=2**20)
    headers = f"Host: {gateway.netloc}\r\nAuthorization: Bearer {stack.local.token(TENANT)}"
    writer.write(f"GET /v1/sessions/{session}/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    received = 0
    try:
        while True:
            await reader.readuntil(b"event: delta\ndata: ")
            delta, now = json.loads(await reader.readline()), time.monotonic()
            if delta["attempt"] != attempts.get(session):
                attempts[session], received = delta["attempt"], 0
            assert delta.get("offset", 0) == received, f"a hole or a repeat at {received}: {delta}"
            received += len(delta["text"])
            delays += [now - float(sent) for sent in delta["text"].split()]
    finally:
        writer.close()


@asynccontextmanager
async def _running(work):
    """The first failure ends the block."""
    async with asyncio.TaskGroup() as group:
        tasks = list(map(group.create_task, work))
        yield
        for task in tasks:
            task.cancel()


async def _window(cpu_by_process, seconds, delays):
    await asyncio.sleep(SETTLE_SECONDS)
    before, began, first = cpu_by_process(), time.monotonic(), len(delays)
    await asyncio.sleep(seconds)
    used = {name: total - before[name] for name, total in cpu_by_process().items()}
    return Window(time.monotonic() - began, delays[first:], used)


async def through_retinue(stack, streams, seconds, message=MESSAGE):
    sessions = [each.id for each in await at_most(20, (stack.client.session() for _ in range(streams)))]
    attempts, delays = {}, []
    async with _running(_watch(stack, session, attempts, delays) for session in sessions):
        answers = await at_most(20, (stack.client.ask(message, session=session) for session in sessions))
        await until(lambda: len(attempts) == streams or message == SILENT_MESSAGE)
        window = await _window(stack.cpu_by_process, seconds, delays)
    window.repeated_calls = sum(attempt - 1 for attempt in attempts.values())
    cancel = stack.client.sessions.CancelTurn
    await at_most(20, (cancel(CancelTurnRequest(session=session)) for session in sessions))
    await at_most(20, (answer.result() for answer in answers))
    return window


async def _read_with_sdk(url, streams, seconds):
    pieces = []

    async def read(sdk):
        messages = [{"role": "user", "content": MESSAGE}]
        async with await sdk.chat.completions.create(model="paced", messages=messages, stream=True) as chunks:
            async for chunk in chunks:
                pieces.append(chunk.choices[0].delta.content)

    async with (
        openai.AsyncOpenAI(base_url=url, api_key="-") as sdk,
        _running(read(sdk) for _ in range(streams)),
    ):
        await until(lambda: pieces)
        window = await _window(lambda: {"sdk": time.process_time()}, seconds, pieces)
    return window.cpu_seconds["sdk"] / len(window.delays)


def _added_per_piece(busy, baseline):
    """CPU seconds, by process."""
    return {
        name: (used - baseline.cpu_seconds[name] * busy.seconds / baseline.seconds) / len(busy.delays)
        for name, used in busy.cpu_seconds.items()
    }


async def _round(stack, streams, seconds):
    url = stack.local.environment["OPENAI_BASE_URL"]
    sdk = await asyncio.to_thread(uvloop.run, _read_with_sdk(url, streams, seconds))
    silent = await through_retinue(stack, streams, seconds, SILENT_MESSAGE)
    busy = await through_retinue(stack, streams, seconds)
    return sdk, _added_per_piece(busy, silent), busy


async def cpu_per_piece(streams=20, seconds=6, rounds=3):
    """Prints the median round, and returns whether the target is met.

    The figure is a small difference, so other work of the stack in one window can move it either way.
    """
    async with streaming_rig() as stack:
        await wait_for_memory(stack.client)
        rest = await _window(stack.cpu_by_process, seconds, [])
        measured = [await _round(stack, streams, seconds) for _ in range(rounds)]
    ratios = [sum(parts.values()) / sdk for sdk, parts, _ in measured]
    print("A streamed piece against the SDK's, by round:", ", ".join(f"{each:.2f} x" for each in ratios))
    sdk, parts, busy = measured[ratios.index(statistics.median_high(ratios))]
    with_calls = sum(_added_per_piece(busy, rest).values())
    ours = sum(parts.values())
    print(
        f"µs a piece, with {streams} streams of {paced_model.PIECES_A_SECOND} pieces a second:",
        ", ".join(f"{name} {1e6 * each:.0f}" for name, each in parts.items()),
        f"\nWith the open calls' cost: {1e6 * with_calls:.0f} µs, or {with_calls / sdk:.2f} x the SDK's",
    )
    label = f"CPU for a streamed piece: {1e6 * ours:.0f} µs against the SDK's {1e6 * sdk:.0f} µs"
    return against(label, f"{ours / sdk:.2f} x", f"<= {CPU_TARGET} x", ours <= CPU_TARGET * sdk)


async def delay_of_a_piece(streams, seconds):
    """Prints the figures, and yields whether each target is met."""
    async with streaming_rig() as stack:
        await wait_for_memory(stack.client)
        window = await through_retinue(stack, streams, seconds)
    rate, sent = len(window.delays) / window.seconds, streams * paced_model.PIECES_A_SECOND
    median, p95, p99 = (percentile(window.delays, share) for share in (0.5, 0.95, 0.99))
    cores = sum(window.cpu_seconds.values()) / window.seconds
    print(
        f"A piece takes {1000 * median:.0f} ms at the median, {1000 * p99:.0f} ms at p99; {cores:.2f} cores"
    )
    yield against(
        f"Pieces a second, of {streams} streams", f"{rate:.0f}", f"{sent} - 3%", rate >= 0.97 * sent
    )
    yield against("Model calls that were repeated", window.repeated_calls, "0", not window.repeated_calls)
    target = f"<= {1000 * DELAY_TARGET_SECONDS:.0f} ms"
    yield against(
        "From model to HTTP watcher, p95", f"{1000 * p95:.0f} ms", target, p95 <= DELAY_TARGET_SECONDS
    )


if __name__ == "__main__":
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--streams", type=int, default=20, help="replies at once")
    parser.add_argument("--seconds", type=float, default=6, help="the length of each measure")
    parser.add_argument("--rounds", type=int, default=3, help="how often it is measured")
    sys.exit(not asyncio.run(cpu_per_piece(**vars(parser.parse_args()))))
