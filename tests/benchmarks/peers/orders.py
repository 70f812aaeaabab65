"""Takes the benchmark's orders as JSON lines. A peer times itself, so this pipe costs it nothing."""

import asyncio
import json
import sys
import time
import traceback


async def obey(**actions):
    reader, running = asyncio.StreamReader(), set()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
    )

    async def carry_out(number, action, arguments):
        start = time.monotonic()
        try:
            answer = await actions[action](*arguments)
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps([number, start, time.monotonic(), answer]), flush=True)

    print("ready", flush=True)
    async for line in reader:
        task = asyncio.create_task(carry_out(*json.loads(line)))
        running.add(task)
        task.add_done_callback(running.discard)
