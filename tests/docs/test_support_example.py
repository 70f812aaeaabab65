"""`examples/support`, run as its README says, while its worker and its shop are killed."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from retinue.api.memory.v1.memory_pb2 import SearchMemoryRequest
from retinue.api.sessions.v1.sessions_pb2 import GetSessionRequest
from retinue.api.sessions.v1.tenants_pb2 import GetUsageRequest
from retinue.models.scripted import Call, Say
from tests.support.journals import all_of
from tests.support.models import Gate
from tests.support.support_desk import EXAMPLE, Shop, desk_stack
from tests.support.tenants import rows_holding
from tests.support.waiting import until

FOLLOW_UP = "Ask whether the money has arrived."


class Agent:
    """The model. It tries a refund whenever one is asked for, even without the tool."""

    def __init__(self):
        self.after_refund = Gate()

    def __call__(self, seen):
        last = seen.messages[-1]
        if last.role != "tool":
            if "How long" in last.text:
                marker, text = re.search(r'marker="(\S+)".*Time limit">\n(?:#.*\n+)*(.*)', last.text).groups()
                return Say(f"{text} {marker}")
            if order := re.search(r"Order (\d+)", last.text):
                return self._call("shop__refundOrder", number=int(order[1]), reason="Damaged.")
            return Say("Has it arrived?") if FOLLOW_UP in last.text else self._call("shop__listOrders")
        if re.search(r'"refunded": ?true', last.text):
            self.after_refund.hold()
            return self._call("schedule_follow_up", text=FOLLOW_UP, delay="1s")
        return Say(last.text)

    def _call(self, tool, **arguments):
        return Say(calls=[Call(tool, arguments)])


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as shop:
        yield shop


@pytest.fixture
def stack(tmp_path, models, model, shop):
    with desk_stack(tmp_path / "home", models, model, shop, split=True) as stack:
        yield stack


@pytest.fixture
def next_step(stack, tmp_path):
    """Runs the README's next `sh` block, and returns what it prints."""
    blocks = re.findall(r"```sh\n(.*?)```", (EXAMPLE / "README.md").read_text(), re.S)
    tokens = tmp_path / "tokens.sh"
    tokens.touch()

    def run():
        script = f"source {tokens}\n{blocks.pop(0)}declare -p ANN BOB STAFF > {tokens}"
        command = ["bash", "-euo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=EXAMPLE, env=stack.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    yield run
    assert not blocks


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.timeout(300)
async def test_the_desk_cites_refunds_once_follows_up_bills_and_erases(stack, shop, model, next_step):
    model.script = agent = Agent()
    next_step()
    policy = json.loads(next_step())
    (citation,) = policy["citations"]
    assert ("within 30 days" in policy["text"], citation["marker"] in policy["text"]) == (True, True)
    assert (citation["collection"], Path(citation["document"]).name) == ("help", "returns.md")
    assert citation["heading"].endswith("Time limit")
    orders, without_agent, refund = next_step().splitlines()
    assert ("a kettle" in orders, "teapot" in orders) == (True, False)
    assert "no tool named 'shop__refundOrder'" in without_agent
    assert "pending" in refund
    assert 'the customer "ann"' in model.seen[-1].system

    async with stack.client("default") as client:
        chat = (await client.sessions.GetSession(GetSessionRequest(session="chat", user="ann"))).session.id

        async def has(count, kind):
            return len(found := await all_of(client, chat, kind)) >= count and found

        async def remembered(user):
            request = SearchMemoryRequest(query="came in pieces", user=user)
            return "pieces" in str(await client.memory.SearchMemory(request))

        async def costs():
            rows = (await client.tenants.GetUsage(GetUsageRequest(group_by=["month", "user"]))).rows
            return {row.user: row.usage.cost for row in rows}

        # Staff approve while the shop is down, and it comes back once the refund is being tried.
        shop.kill()
        assert "The customer cannot approve it." in next_step()
        await until(lambda: has(3, "assistant_message"))
        assert "POST" not in shop.log.read_text()
        shop.start()
        # The worker dies after the refund, before it has told the customer.
        await until(agent.after_refund.reached)
        stack.kill("worker")
        agent.after_refund.open()
        stack.up()

        ends = await until(lambda: has(3, "turn_ended"))
        assert [each.reason for each in ends] == ["answered"] * 3
        assert ends[2].answer.value == "Has it arrived?"
        assert re.findall(r"refunded .*|POST \S+", shop.log.read_text()) == [
            "refunded 1042 to ann",
            "POST /v1/orders/1042/refunds",
        ]
        await until(lambda: remembered("ann"))
        assert not await remembered("bob")
        assert not rows_holding(stack, "key-of-")
        assert not any(b"key-of-" in each.raw for each in model.seen)

        assert re.search(r"finished.*\bann\s+3\s.*\bbob\s+3\s", next_step(), re.S)
        before = await costs()
        assert before["ann"] >= sum(each.usage.cost for each in ends) - 1e-9 > 0

        next_step()
        assert not rows_holding(stack, "in pieces", "teapot", FOLLOW_UP, ",ann,")
        assert rows_holding(stack, "kettle")
        after = await costs()
        assert (set(after), after[""] >= before["ann"]) == ({"", "bob"}, True)
