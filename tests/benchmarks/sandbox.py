"""Prints what supervision and the sandbox add to a command. Run as `python -m tests.benchmarks.sandbox`."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from tests.execution.tools.session import Session

WARM_UP, ROUNDS = 10, 200


async def plain() -> None:
    await (await asyncio.create_subprocess_exec("true")).wait()


async def main(workspace: Path) -> None:
    unconfined, confined = Session(workspace, sandbox="none"), Session(workspace)
    ways: dict[str, Callable[[], Awaitable[object]]] = {
        "plain subprocess": plain,
        'shell, sandbox "none"': lambda: unconfined.output("shell", command="true"),
        "shell, sandboxed": lambda: confined.output("shell", command="true"),
    }
    milliseconds: dict[str, list[float]] = {name: [] for name in ways}
    # Taking turns spreads any other load on the machine over all three.
    for _ in range(WARM_UP + ROUNDS):
        for name, run in ways.items():
            start = time.perf_counter()
            await run()
            milliseconds[name].append(1000 * (time.perf_counter() - start))
    print(f"{f'`true`, {ROUNDS} times':24}{'median':>10}{'p95':>10}")
    for name, taken in milliseconds.items():
        median, p95 = statistics.median(taken[WARM_UP:]), statistics.quantiles(taken[WARM_UP:], n=20)[-1]
        print(f"{name:24}{median:7.1f} ms{p95:7.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
