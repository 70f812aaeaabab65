"""Backtests of a desk's mixed traffic, with a model whose answer depends on every word that it is shown."""

import asyncio
import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tomlkit
from psycopg.sql import SQL, Identifier

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.api.sessions.v1.approvals_pb2 import ListApprovalsRequest
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.api.sessions.v1.tenants_pb2 import GetUsageRequest
from retinue.clients import Tool
from retinue.core import scratch
from retinue.models.scripted import Call, Say
from tests.long.sizes import sizes
from tests.support.approvals import answers, resolve
from tests.support.backtests import scratch_left
from tests.support.journals import all_of, outcome
from tests.support.memories import block, until_remembered
from tests.support.models import Gate, said, shell
from tests.support.stack import ROOT, LocalStack
from tests.support.teams import apply, delegate
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]

DEFINITIONS = """
name: desk
model: {model}
instructions: {instructions}
tools: [shell, read_file, edit_file, ask_user, schedule_follow_up, memory_search, shop__listOrders,
  shop__refundOrder]
subagents: [{{agent: clerk}}]
permission_mode: ask
permission_rules: [{{effect: ask, tool: shop__refundOrder, defer: true}}]
---
name: clerk
model: {model}
instructions: You are the clerk.
tools: [shell, shop__listOrders]
permission_mode: full-access
"""
# One conversation. Approving the refund adds a turn, so it has ten.
KINDS = ("write", "edit", "denied", "delegate", "client", "question", "refund", "follow", "read")


class Listener(BaseHTTPRequestHandler):
    """The shop's API and the receiver of webhooks."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.received.append((self.path, body))
        reply = json.dumps({"request": len(self.server.received)}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def shop():
    with ThreadingHTTPServer(("127.0.0.1", 0), Listener) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, shop):
    home, url = tmp_path_factory.mktemp("desk"), f"http://127.0.0.1:{shop.server_port}"
    shutil.copy(ROOT / "examples/support/shop.yaml", home)
    execution = {
        "http_tools": {"shop": {"openapi": "shop.yaml", "base_url": f"{url}/v1"}},
        "profiles": {"default": {"connect_ports": [shop.server_port]}},
    }
    config = {
        "execution": execution,
        "contacts": {"event_url": f"{url}/events", "event_secret": "whsec_" + "a" * 40},
        "commits": {"enrich": False},
    }
    (home / "config.toml").write_text(tomlkit.dumps(config))
    with LocalStack(home, models.server.url, split=True) as stack:
        yield stack


def digest(seen):
    shown = [
        (each.role, each.text, [(call.name, call.arguments) for call in each.calls]) for each in seen.messages
    ]
    return hashlib.sha256(json.dumps([seen.tools, shown]).encode()).hexdigest()[:12]


class Desk:
    """The model. Told to be generous, it changes a file, an answer and a call, each in one kind of turn."""

    def __init__(self, port):
        self.visit = (
            f"(echo -e 'GET /from-a-command HTTP/1.0\\r\\n\\r' >&3; cat <&3) 3<>/dev/tcp/127.0.0.1/{port}"
        )
        self.gate, self.calls_until_gate, self.recalled = Gate(), -1, 0

    def __call__(self, seen):
        self.calls_until_gate -= 1
        if self.calls_until_gate == 0:
            self.gate.hold()
        self.recalled += bool(block(seen, "memory_recall"))
        roles = [message.role for message in reversed(seen.messages)]
        step, is_generous = roles[: roles.index("user")].count("assistant"), "generous" in seen.system
        if "You are the clerk" in seen.system:
            calls = [Call("shop__listOrders", {}), shell("cat notes >> filed")]
            return Say(calls=[calls[step]]) if step < len(calls) else Say(seen.messages[-2].calls[0].name)
        asked = re.search(r"Do (\w+) number (\d+)", said(seen))
        kind, number = asked.groups() if asked else ("", 0)
        calls = self._calls(kind, int(number), is_generous)
        if step < len(calls):
            return Say(calls=[calls[step]])
        return Say(digest(seen) + " Have a voucher." * (is_generous and kind == "read"))

    def _calls(self, kind, number, is_generous):
        refund = {"number": number + is_generous, "reason": "Broken."}
        return {
            "write": [shell(f"{{ {self.visit}; }} &> /dev/null; echo 'order {number}' > notes")],
            "edit": [
                Call("edit_file", {"path": "notes", "old": "order", "new": "blind"}),
                Call("read_file", {"path": "notes"}),
            ],
            "denied": [shell("rm notes")],
            "delegate": [delegate("clerk")],
            "client": [Call("look_up", {"number": number}), Call("look_up", {"number": number})],
            "question": [
                Call("ask_user", {"question": "Which one?"}),
                Call(
                    "edit_file", {"path": "notes", "old": "order", "new": "gift" if is_generous else "parcel"}
                ),
            ],
            "refund": [Call("shop__listOrders", {})] * is_generous + [Call("shop__refundOrder", refund)],
            "follow": [
                Call("schedule_follow_up", {"text": "Ask again.", "delay": "2d"}),
                Call("memory_search", {"query": "teapot"}),
            ],
            "read": [Call("read_file", {"path": "notes"}), Call("read_file", {"path": "filed"})],
        }.get(kind, [])


async def converse(stack, client, number):
    """Returns the session, and the number of each kind's turn."""
    session, turns = (await client.session(agent="desk", user=f"customer-{number // 2 % 2}")).id, {}
    looked_up = iter(range(100))
    choices = dict(
        session=session,
        tools=[Tool("look_up", "", lambda number: f"shelf {next(looked_up)}")],
        on_approval=lambda asked: "rm notes" not in asked.call.arguments.value,
        on_question=lambda asked: "The blue one.",
        limits=Limits(input_tokens=7000),
    )
    for kind in KINDS:
        story = f"My teapot from shop {number} is {kind}. " * 70
        result = await outcome(client, f"{story}Do {kind} number {number}.", **choices)
        assert result.status == "completed", result
        turns[kind] = result.turn
        if kind == "refund":
            (approval,) = (
                await client.approvals.ListApprovals(ListApprovalsRequest(session=session))
            ).approvals
            await resolve(client, approval.asked)
            await answers(client, session)
    await until_remembered(stack, session, result.turn)
    return session, turns


def everything_real(stack, tenant):
    """The rows of the tenant's real journals, waits, schedules, ledger and memory, and every real file."""
    tables = "SELECT table_schema, table_name FROM information_schema.columns WHERE column_name = 'tenant'"
    own = {"evaluations", "evaluation_cases", "usage_totals", "usage_keys", "watches"}
    state = {}
    for schema, table in stack.sql(tables):
        if table not in own and schema != "content":
            query = SQL("SELECT CAST(t AS text) FROM {} t WHERE tenant = %s").format(
                Identifier(schema, table)
            )
            rows = [row for (row,) in stack.sql(query, tenant)]
            state[schema, table] = sorted(
                row for row in rows if schema == "memory" or scratch.PREFIX not in row
            )
    for root in (stack.home.workspaces, stack.home.history):
        files = (each for each in root.rglob("*") if each.is_file() and scratch.PREFIX not in str(each))
        state |= {
            each: each.read_bytes() for each in files if root == stack.home.workspaces or "refs" in each.parts
        }
    return state


async def backtest_with_a_kill(stack, tenant, desk, revision, turns):
    desk.gate, desk.calls_until_gate = Gate(), turns
    command, environment = stack.command(
        "backtest", f"desk@{revision}", "--last", str(turns), "--json", tenant=tenant
    )
    running = await asyncio.create_subprocess_exec(*command, env=environment, stdout=asyncio.subprocess.PIPE)
    while not desk.gate.reached():
        assert running.returncode is None
        await asyncio.sleep(0.05)
    stack.kill("worker")
    desk.gate.open()
    await asyncio.to_thread(stack.up)
    printed, _ = await running.communicate()
    assert running.returncode == 0
    return json.loads(printed)


@sizes("turns", 20, 200)
async def test_only_a_planted_change_shows_and_nothing_real_is_touched(
    stack, client, tenant, model, shop, turns
):
    model.script = desk = Desk(shop.server_port)
    model.summariser, model.keeps_requests = lambda seen: Say(f"The story, {digest(seen)}."), False
    await apply(client, DEFINITIONS.format(model=model.name, instructions="Be strict."))
    shop.received.clear()
    conversations = []
    for first in range(0, turns // 10, 4):
        numbers = range(first, min(first + 4, turns // 10))
        conversations += await asyncio.gather(*(converse(stack, client, number) for number in numbers))
    await apply(client, DEFINITIONS.format(model=model.name, instructions="Be generous."))
    await until(lambda: sum(b"turn.ended" in body for _, body in shop.received) >= turns)
    paths = {path for path, _ in shop.received}
    assert paths >= {"/from-a-command", "/v1/orders", "/v1/orders/0/refunds", "/events"}
    assert desk.recalled
    assert all([await all_of(client, session, "summary") for session, _ in conversations])
    before = everything_real(stack, tenant)
    shop.received.clear()

    same = await backtest_with_a_kill(stack, tenant, desk, 1, turns)
    generous = await backtest_with_a_kill(stack, tenant, desk, 2, turns)

    assert [row for row in same["rows"] if row["verdict"] != "unchanged"] == []
    assert (same["turns"], same["changed"], same["diverged"]) == (turns, 0, 0)
    assert same["usage"]["rerun"]["model_calls"] == same["usage"]["recorded"]["model_calls"] > turns
    expected = {
        (session, numbers[kind]): verdict
        for session, numbers in conversations
        for kind, verdict in (("question", "changed"), ("read", "changed"), ("refund", "diverged"))
    }
    affected = generous["rows"][: len(expected)]
    assert {(row["session"], row["turn"]): row["verdict"] for row in affected} == expected
    assert (generous["changed"], generous["diverged"]) == (turns // 5, turns // 10)
    assert {tuple(row["differences"]) for row in affected if row["changed"]} == {
        ("answer",),
        ("answer", "calls", "files"),
    }
    assert {row["diverged_call"]["tool"] for row in affected if row["diverged"]} == {"shop__listOrders"}

    await until(lambda: not scratch_left(stack, tenant))
    assert shop.received == []
    after = everything_real(stack, tenant)
    assert {name for name in before | after if before.get(name) != after.get(name)} == set()
    assert len((await client.sessions.ListSessions(ListSessionsRequest())).sessions) == len(conversations)
    usage = (await client.tenants.GetUsage(GetUsageRequest(group_by=["purpose", "user"]))).rows
    assert [(row.user, row.turns) for row in usage if row.purpose == "backtest"] == [("", 0)]
    assert sum(row.turns for row in usage if row.purpose == "live") == turns
