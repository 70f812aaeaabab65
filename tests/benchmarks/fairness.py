"""One tenant's turns while another has hundreds queued, on a default local stack.

Run as `make bench-fairness`, or `python -m tests.benchmarks.fairness [OPTIONS]`.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time

from tests.benchmarks import instant_model
from tests.benchmarks.contestants import define_agent, timed_turn, wait_for_memory, workspace_with_notes
from tests.benchmarks.load_rig import at_most, rig
from tests.benchmarks.meters import against


async def main(options):
    async with rig() as stack, stack.local.client("calm") as calm:
        busy, job = stack.client, (options.job, options.milliseconds)
        await define_agent(calm)
        await wait_for_memory(calm)
        theirs, own = [(await workspace_with_notes(client)).id for client in (busy, calm)]

        async def sessions(client, workspace, count):
            return await at_most(20, (client.session(workspace=workspace) for _ in range(count)))

        async def seconds():
            timing = await timed_turn(calm, unused.pop().id, *job)
            return timing.end - timing.start

        def backlog():
            return stack.local.sql("SELECT count(*) FROM sessions.turns WHERE tenant <> 'calm'")[0][0]

        unused, queued = await sessions(calm, own, 200), await sessions(busy, theirs, options.turns)
        alone = statistics.median([await seconds() for _ in range(9)])
        print(f"Alone, a turn takes {alone:.2f} s (load average {os.getloadavg()[0]:.1f})", flush=True)
        began = time.monotonic()
        await at_most(100, (busy.ask(instant_model.message(*job)[1], session=each.id) for each in queued))
        print(f"The other tenant's {options.turns} were accepted in {time.monotonic() - began:.1f} s")
        slowest = 0
        while (ahead := backlog()) and unused:
            slowest = max(slowest, taken := await seconds())
            print(f"Behind {ahead}: {taken:.2f} s, in which {ahead - backlog()} of those ended", flush=True)
        print(f"They had all ended after {time.monotonic() - began:.1f} s")
        label = f"The slowest: {slowest:.1f} s against {alone:.1f} s"
        return against(label, f"{slowest / alone:.1f} x", "<= 5 x", slowest <= 5 * alone)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--turns", type=int, default=500, help="the busy tenant's")
    parser.add_argument("--job", choices=["read", "plain"], default="read", help="3 tool calls, or none")
    parser.add_argument("--milliseconds", type=int, default=2000, help="how long the last reply streams")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    sys.exit(not asyncio.run(main(parser.parse_args())))
