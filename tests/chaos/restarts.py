import asyncio


async def restart(stack, *names):
    for name in names:
        stack.kill(name)
    await asyncio.to_thread(stack.up)
