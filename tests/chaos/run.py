"""Runs seeded conversations on the split stack while its processes are killed, paused and cut off.

Run as `make chaos`, or `python -m tests.chaos.run [OPTIONS]`. A seed fixes what callers do and the order of
the faults; where each fault falls in a turn is up to the machine.
"""

import argparse
import asyncio
import itertools
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from pathlib import Path

import httpx2
from psycopg import sql

from retinue.api.sessions.v1.journal_pb2 import TurnStatus
from retinue.core.enums import word
from tests.chaos import checker, workload
from tests.chaos.cluster import Cluster
from tests.chaos.faults import Saboteur, drawn
from tests.support.journals import define
from tests.support.models import Models
from tests.support.stack import LocalStack

EPISODES_A_SESSION = 8
EPISODE_SECONDS = 300
FORGET = """
CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN DELETE FROM execution.calls WHERE ordinal = NEW.ordinal; RETURN NULL; END';
CREATE TRIGGER forget AFTER UPDATE ON execution.calls
    FOR EACH ROW WHEN (NEW.tenant = {} AND NEW.state <> 'running') EXECUTE FUNCTION forget()
"""


@contextmanager
def without_ledger(stack, tenant):
    """The ledger forgets each of this tenant's calls once it is over. With no fault, nobody notices."""
    with stack.database() as database:
        database.execute(sql.SQL(FORGET).format(tenant))
    try:
        yield
    finally:
        stack.sql("DROP FUNCTION forget CASCADE")


class Run:
    def __init__(self, cluster, tenant, seed, report=print, deck=drawn):
        self._cluster, self._tenant, self._seed, self._report = cluster, tenant, seed, report
        self.saboteur, self._conversations = Saboteur(cluster), []
        self.problems, self.evidence, self._deck = [], [], deck

    async def play(self, model, turns, faults, lanes):
        """The load lasts until both numbers are reached, so every fault meets running turns."""
        model.script, model.keeps_requests = workload.script, False
        stack, self._start = self._cluster.stack, time.monotonic()
        headers = {"Authorization": f"Bearer {stack.token(self._tenant)}"}
        http = httpx2.AsyncClient(base_url=stack.endpoints["http"], headers=headers, timeout=30)
        async with self._cluster.client(self._tenant) as client, http:
            await define(client, model)
            async with asyncio.TaskGroup() as group:
                supervising = group.create_task(self.saboteur.supervise())
                sabotaging = group.create_task(self._sabotage(turns, faults))

                def is_over():
                    return sabotaging.done() and self.turns() >= turns

                await asyncio.gather(*(self._converse(client, http, lane, is_over) for lane in range(lanes)))
                # It is still waiting for more turns only if every caller has failed.
                sabotaging.cancel()
                supervising.cancel()
            await self._check(client)

    def turns(self):
        return sum(len(each.turns) for each in self._conversations)

    async def _converse(self, client, http, lane, is_over):
        for number in itertools.count():
            name = f"l{lane}s{number}"
            conversation = workload.Conversation(client, http, name, random.Random(f"{self._seed} {name}"))
            try:
                self._conversations.append(await conversation.open())
                for _ in range(EPISODES_A_SESSION):
                    await asyncio.wait_for(conversation.episode(), EPISODE_SECONDS)
                    if is_over():
                        return
            except Exception as error:
                self.problems.append(f"caller failed: in {name}, {error!r}")
                self._report(self.problems[-1])
                return

    async def _sabotage(self, turns, faults):
        """Up to three at once. They are spread by turns ended, so a slow machine gets no more of them."""
        chance, pending = random.Random(self._seed), set()
        deck = self._deck(self._cluster, chance)
        async with asyncio.TaskGroup() as group:
            while len(self.saboteur.done) < faults:
                dealt = len(self.saboteur.done) + sum(not each.done() for each in pending)
                if dealt < faults and self.turns() > 0.95 * turns * dealt / faults:
                    for fault in itertools.islice(deck, min(chance.randint(1, 3), faults - dealt)):
                        await asyncio.sleep(chance.uniform(0, 0.5))
                        self._report(
                            f"{time.monotonic() - self._start:5.0f} s {self.turns():5} turns  {fault}"
                        )
                        pending.add(group.create_task(self.saboteur.inflict(fault)))
                await asyncio.sleep(0.05)

    async def _check(self, client):
        deadline = time.monotonic() + checker.COMMIT_SECONDS
        for each in self._conversations:
            self.evidence.append(evidence := await checker.settled(client, each, deadline))
            self.problems += [f"{problem} ({each.session})" for problem in checker.problems(evidence)]
        self.problems += [f"process ended by itself: {name}" for name in self.saboteur.crashed]

    def summary(self):
        def of_kind(kind):
            return [getattr(record, kind) for each in self.evidence for record in each.of_kind(kind)]

        counted = {
            "turns": [word(TurnStatus, each.status) for each in of_kind("turn_ended")],
            "tool calls": [each.reason or "done" for each in of_kind("tool_result")],
            "faults": [each.kind for each in self.saboteur.done],
            "problems": [each.partition(":")[0].partition(" (")[0] for each in self.problems],
        }
        yield f"Seed {self._seed}, {time.monotonic() - self._start:.0f} s, {len(self.evidence)} sessions"
        yield f"{sum(len(each.sent) for each in self.evidence):6} messages"
        yield f"{sum(len(each.lines) for each in self.evidence):6} lines appended"
        yield f"{sum(bool(one.turn) for each in self.evidence for one in each.commits):6} commits of turns"
        for name, values in counted.items():
            kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(values).most_common())
            yield f"{len(values):6} {name}{kinds and ': '}{kinds}"


async def main(home, options):
    models = Models()
    with models.server, LocalStack(home, models.server.url, split=True) as stack, Cluster(stack) as cluster:
        await cluster.restart(*cluster.roles)
        run = Run(cluster, "chaos", options.seed, lambda line: print(line, flush=True))
        with without_ledger(stack, "chaos") if options.without_ledger else nullcontext():
            await run.play(models.new(), options.turns, options.faults, options.lanes)
    print("", *run.problems[:50], *run.summary(), sep="\n")
    return run.problems


def _options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="chooses the conversations and the faults")
    add("--turns", type=int, default=1000, help="at least this many turns")
    add("--faults", type=int, default=100, help="this many faults")
    add("--lanes", type=int, default=30, help="conversations at once")
    add("--without-ledger", action="store_true", help="make the ledger forget, which the checker must notice")
    return parser.parse_args()


if __name__ == "__main__":
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    chosen, folder = _options(), Path(tempfile.mkdtemp(prefix="retinue-chaos-"))
    if asyncio.run(main(folder, chosen)):
        sys.exit(f"The stack's logs and data are kept in {folder}")
    shutil.rmtree(folder)
