"""Loopback TCP proxies whose connections can be cut. With a thread, a blocked test stops no traffic."""

import asyncio
import threading
from contextlib import suppress
from functools import partial


class Proxies:
    def __init__(self, targets):
        """`targets` holds a `host:port` for each name, as `addresses` will."""
        self._targets, self.addresses = targets, {}
        self._links, self._severed = {name: set() for name in targets}, set()

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def rerouted(self, text):
        for name, target in self._targets.items():
            text = text.replace(target, self.addresses[name])
        return text

    async def cut(self, name, seconds):
        """Drops the connections with whatever is in flight, and new ones for a while. Returns how many."""
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._cut(name, seconds), self._loop)
        )

    async def _cut(self, name, seconds):
        links = list(self._links[name])
        self._severed.add(name)
        for link in links:
            _abort(link)
        await asyncio.sleep(seconds)
        self._severed.discard(name)
        return len(links)

    async def _serve(self, ready):
        self._loop, self._stopping, servers = asyncio.get_running_loop(), asyncio.Event(), []
        for name in self._targets:
            servers.append(await asyncio.start_server(partial(self._carry, name), "127.0.0.1", 0))
            self.addresses[name] = f"127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"
        ready.set()
        await self._stopping.wait()
        for server in servers:
            server.close()

    async def _carry(self, name, reader, writer):
        link = (writer,)
        try:
            with suppress(OSError, asyncio.CancelledError):
                if name not in self._severed:
                    far_reader, far_writer = await asyncio.open_connection(*self._targets[name].split(":"))
                    self._links[name].add(link := (writer, far_writer))
                    await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))
        finally:
            self._links[name].discard(link)
            _abort(link)


async def _pump(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()


def _abort(link):
    for writer in link:
        writer.transport.abort()
