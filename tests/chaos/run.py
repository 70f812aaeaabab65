"""Runs seeded conversations on the split stack while its processes, disks and keys fail.

Run as `make chaos`, or `python -m tests.chaos.run [OPTIONS]`. A seed fixes what callers do and the order of
the faults; where each fault falls in a turn is up to the machine.
"""

import argparse
import asyncio
import atexit
import itertools
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import httpx2
from psycopg import sql

from retinue.api.sessions.v1.journal_pb2 import TurnStatus
from retinue.core.enums import word
from tests.chaos import checker, long_faults, workload
from tests.chaos.cluster import Cluster
from tests.chaos.disks import Disks
from tests.chaos.faults import BRIEF_KINDS, Saboteur, drawn
from tests.support.journals import define
from tests.support.models import Models
from tests.support.stack import LocalStack

EPISODES_A_SESSION = 8
EPISODE_SECONDS = 300
# While a role is down, a cancel that was accepted must end its turn within this long.
CANCEL_SECONDS = 30
# Longer than `sessions.replace_seconds`, after which a workflow that a rollback has damaged is stopped.
LEFTOVER_SECONDS = 90
KINDS = (*BRIEF_KINDS, *long_faults.TARGETS)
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

    async def play(self, model, turns, faults, lanes, lasting=(), with_cron=False):
        """The load lasts until there were enough turns and all the faults, so each meets running turns."""
        model.script, model.keeps_requests = workload.script, False
        stack, self._start = self._cluster.stack, time.monotonic()
        http = httpx2.AsyncClient(base_url=stack.endpoints["http"], auth=self._authorize, timeout=30)
        async with self._cluster.client(self._tenant) as client, http:
            await define(client, model, permission_rules=workload.RULES)
            async with asyncio.TaskGroup() as group:
                supervising = group.create_task(self.saboteur.supervise())
                sabotaging = group.create_task(self._sabotage(client, turns, faults, lasting))

                if with_cron:
                    group.create_task(self._fire_every_minute(client, sabotaging.done))

                def is_over():
                    return sabotaging.done() and self.turns() >= turns

                await asyncio.gather(*(self._converse(client, http, lane, is_over) for lane in range(lanes)))
                # It is still waiting for more turns only if every caller has failed.
                sabotaging.cancel()
                supervising.cancel()
            await self._check(client)

    def turns(self):
        return sum(len(each.turns) for each in self._conversations)

    def _authorize(self, request):
        request.headers["Authorization"] = f"Bearer {self._cluster.token(self._tenant)}"
        return request

    def _log(self, text):
        self._report(f"{time.monotonic() - self._start:5.0f} s {self.turns():5} turns  {text}")

    def _add_problem(self, problem):
        self.problems.append(problem)
        self._log(problem)

    async def _open(self, client, http, name):
        conversation = workload.Conversation(client, http, name, random.Random(f"{self._seed} {name}"))
        self._conversations.append(await conversation.open())
        return conversation

    async def _converse(self, client, http, lane, is_over):
        for number in itertools.count():
            name = f"l{lane}s{number}"
            try:
                conversation = await self._open(client, http, name)
                for _ in range(EPISODES_A_SESSION):
                    await asyncio.wait_for(conversation.episode(), EPISODE_SECONDS)
                    if is_over():
                        return
            except Exception as error:
                self._add_problem(f"caller failed: in {name}, {error!r}")
                return

    async def _fire_every_minute(self, client, is_over):
        try:
            await (await self._open(client, None, "cron")).fire_every_minute(is_over)
        except Exception as error:
            self._add_problem(f"caller failed: in cron, {error!r}")

    async def _sabotage(self, client, turns, faults, lasting):
        # The turns that are left run during the long faults.
        await self._deal_brief_faults(turns * (0.75 if lasting else 0.95), faults)
        for number, fault in enumerate(lasting):
            await self._cancel_during(
                fault, [await self._open(client, None, f"f{number}s{n}") for n in (0, 1)]
            )
            self.saboteur.done.append(fault)

    async def _cancel_during(self, fault, conversations):
        """One turn is in a command when the fault begins, and the other is asked for during the fault."""
        early, late = conversations

        async def cancel(conversation, asked=None):
            # A command that cannot write fails at once, so its turn may be over before the cancel.
            may_fail_first = not asked and (fault.kind, fault.target) == ("full", "execution")
            asked = asked or await conversation.send(1, 1, 110, stoppable=True)
            status, seconds = await asyncio.wait_for(conversation.cancel(*asked), EPISODE_SECONDS)
            self._log(f"a turn ended as {status}, {seconds:.1f} s after its cancel")
            if status != "cancelled" and not may_fail_first:
                self._add_problem(f"cancel ignored: during {fault}, the turn was {status}")
            elif fault.kind == "outage" and seconds > CANCEL_SECONDS:
                self._add_problem(f"cancel late: during {fault}, by {seconds - CANCEL_SECONDS:.0f} s")

        try:
            asked = await asyncio.wait_for(early.start_long_command(), EPISODE_SECONDS)
        except TimeoutError:
            self._add_problem(f"caller failed: before {fault}, a command did not start")
            return
        self._log(fault)
        async with (
            self.saboteur.leaving_alone(long_faults.victims(fault)),
            long_faults.lasting(self._cluster, fault),
        ):
            holding = asyncio.create_task(asyncio.sleep(fault.seconds))
            await asyncio.sleep(1)
            cancels = asyncio.gather(cancel(early, asked), cancel(late), return_exceptions=True)
            if fault.kind == "full":
                await self._consult_doctor(fault)
            await holding
        self._log("mended")
        for error in filter(None, await cancels):
            self._add_problem(f"caller failed: cancelling during {fault}, {error!r}")

    async def _consult_doctor(self, fault):
        said = (await asyncio.to_thread(self._cluster.stack.run, "doctor")).stdout
        if "is full" not in said or "Start PostgreSQL" in said:
            self._add_problem(f"doctor wrong: during {fault}, it said {said!r}")

    async def _deal_brief_faults(self, turns, faults):
        """Up to three at once. They are spread by turns ended, so a slow machine gets no more of them."""
        chance, pending = random.Random(self._seed), set()
        deck = self._deck(self._cluster, chance)
        async with asyncio.TaskGroup() as group:
            while len(self.saboteur.done) < faults:
                dealt = len(self.saboteur.done) + sum(not each.done() for each in pending)
                if dealt < faults and self.turns() > turns * dealt / faults:
                    for fault in itertools.islice(deck, min(chance.randint(1, 3), faults - dealt)):
                        await asyncio.sleep(chance.uniform(0, 0.5))
                        self._log(fault)
                        pending.add(group.create_task(self.saboteur.inflict(fault)))
                await asyncio.sleep(0.05)

    async def _check(self, client):
        deadline = time.monotonic() + checker.COMMIT_SECONDS
        for each in self._conversations:
            evidence = await checker.settled(client, each, deadline)
            self.evidence.append(evidence)
            self.problems += [f"{problem} ({each.session})" for problem in checker.problems(evidence)]
        self.problems += [f"process ended by itself: {name}" for name in self.saboteur.crashed]
        self.problems += [f"workflow left running: {name}" for name in await self._leftover_workflows()]

    async def _leftover_workflows(self):
        temporal, deadline = await self._cluster.stack.temporal(), time.monotonic() + LEFTOVER_SECONDS
        query = f"RetinueTenant = '{self._tenant}' AND WorkflowType = 'turn' AND ExecutionStatus = 'Running'"
        while True:
            names = [each.id async for each in temporal.list_workflows(query)]
            if not names or time.monotonic() > deadline:
                return names
            await asyncio.sleep(1)

    def summary(self):
        def of_kind(kind):
            return [getattr(record, kind) for each in self.evidence for record in each.of_kind(kind)]

        counted = {
            "turns": [word(TurnStatus, each.status) for each in of_kind("turn_ended")],
            "tool calls": [each.reason or "done" for each in of_kind("tool_result")],
            "deferred calls": [
                "approved" if sent.approved else "denied"
                for each in self.evidence
                for sent in each.sent
                if sent.deferred
            ],
            "faults": [each.kind for each in self.saboteur.done],
            "problems": [each.partition(":")[0].partition(" (")[0] for each in self.problems],
        }
        yield f"Seed {self._seed}, {time.monotonic() - self._start:.0f} s, {len(self.evidence)} sessions"
        yield f"{sum(len(each.sent) for each in self.evidence):6} messages"
        yield f"{sum(one.firings for each in self.evidence for one in each.sent):6} firings of schedules"
        yield f"{sum(len(each.lines) for each in self.evidence):6} lines appended"
        yield f"{sum(bool(one.turn) for each in self.evidence for one in each.commits):6} commits of turns"
        for name, values in counted.items():
            kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(values).most_common())
            yield f"{len(values):6} {name}{kinds and ': '}{kinds}"


async def main(home, options, disks):
    lasting = long_faults.planned(options.kinds, random.Random(options.seed))
    brief = [kind for kind in options.kinds if kind in BRIEF_KINDS]
    models = Models()
    with (
        disks or nullcontext(),
        models.server,
        LocalStack(home, models.server.url, split=True) as stack,
        Cluster(stack, disks) as cluster,
    ):
        for name in cluster.roles:
            cluster.kill(name)
        if disks:
            await asyncio.gather(cluster.stop("postgres"), cluster.stop("temporal"))
            for name in itertools.chain(*long_faults.DISKS.values()):
                disks.move_to_own_disk(home / name)
        await cluster.start(*cluster.members)
        run = Run(cluster, "chaos", options.seed, partial(print, flush=True), partial(drawn, kinds=brief))
        with without_ledger(stack, "chaos") if options.without_ledger else nullcontext():
            await run.play(
                models.new(),
                options.turns,
                options.faults if brief else 0,
                options.lanes,
                lasting,
                with_cron=True,
            )
    print("", *run.problems[:50], *run.summary(), sep="\n")
    return run.problems


def _options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help="chooses the conversations and the faults")
    add("--turns", type=int, default=1000, help="at least this many turns")
    add("--faults", type=int, default=100, help="this many brief faults")
    targeted = [f"{kind}:{target}" for kind in ("outage", "full") for target in long_faults.TARGETS[kind]]
    add(
        "--kinds",
        nargs="+",
        default=KINDS,
        choices=[*KINDS, *targeted],
        metavar="KIND",
        help="of %(choices)s",
    )
    add("--lanes", type=int, default=30, help="conversations at once")
    add("--without-ledger", action="store_true", help="make the ledger forget, which the checker must notice")
    return parser.parse_args()


def _disks_for(options):
    """None if no disk is to be filled. If this machine cannot do that, `options.kinds` loses those faults."""
    others = [kind for kind in options.kinds if not kind.startswith("full")]
    if len(others) == len(options.kinds):
        return None
    try:
        return Disks()
    except OSError as error:
        notice = f"NOT TESTED: a full disk, because this machine allows no mount namespace ({error})."
        if not others:
            sys.exit(notice)
        print(notice, flush=True)
        atexit.register(print, notice)
        options.kinds = others
        return None


if __name__ == "__main__":
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # So that a run which is terminated still stops its stack. A shell's background jobs ignore SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    chosen = _options()
    private_disks, folder = _disks_for(chosen), Path(tempfile.mkdtemp(prefix="retinue-chaos-"))
    if asyncio.run(main(folder, chosen, private_disks)):
        sys.exit(f"The stack's logs and data are kept in {folder}")
    shutil.rmtree(folder)
