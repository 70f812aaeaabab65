"""Temporal is restored to an earlier moment, while PostgreSQL goes on."""

import asyncio
from contextlib import suppress
from pathlib import Path

import pytest
from temporalio import workflow
from temporalio.api.workflowservice.v1 import PollWorkflowTaskQueueRequest
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.api.sessions.v1.approvals_pb2 import ResolveApprovalRequest
from retinue.api.sessions.v1.sessions_pb2 import (
    AnswerQuestionRequest,
    PurgeSessionRequest,
    SubmitToolResultRequest,
)
from retinue.clients import Tool
from retinue.models.scripted import Call
from tests.chaos.cluster import Cluster
from tests.chaos.long_faults import rollback
from tests.support.journals import all_of, define, outcome, session_in_workspace
from tests.support.models import Gate, shell
from tests.support.samples import prose
from tests.support.stack import LocalStack
from tests.support.teams import delegate, handoff, team
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]
RUN, ASK, REMOTE = shell("echo once >> ran"), Call("ask_user", {"question": "Which?"}), Call("remote", {})
TEAM = """
    {name: lead, subagents: [helper]}
    ---
    {name: helper}
    ---
    {name: desk, handoffs: [expert], fallback_models: ["openai:default"]}
    ---
    {name: expert}
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models):
    home, settings = tmp_path_factory.mktemp("rollback"), {"RETINUE_SESSIONS__REPLACE_SECONDS": "5"}
    with LocalStack(home, models.server.url, split=True, **settings) as stack:
        yield stack


@pytest.fixture(scope="module")
def cluster(stack):
    with Cluster(stack) as cluster:
        yield cluster


class Story:
    """One turn, whose waits the test answers one by one."""

    def __init__(self, client):
        self._client, self._answered = client, 0

    async def start(self, agent, text="Go."):
        self.session, self.workspace = await session_in_workspace(self._client, agent=agent)
        tools = [Tool("remote", "", str)]
        self.answer = await self._client.ask(text, session=self.session, interactive=True, tools=tools)
        return self

    async def next_wait(self):
        async def unanswered():
            records = [each async for each in self._client.records(self.session)]
            kinds = ("approval_asked", "question_asked", "client_tool_called")
            waits = [
                (kind, getattr(each, kind).id) for each in records for kind in kinds if each.HasField(kind)
            ]
            return waits[self._answered :]

        return (await until(unanswered))[0]

    async def answer_next(self):
        (kind, name), client = await self.next_wait(), self._client
        if kind == "approval_asked":
            await client.approvals.ResolveApproval(ResolveApprovalRequest(id=name, approved=True))
        elif kind == "question_asked":
            await client.sessions.AnswerQuestion(AnswerQuestionRequest(id=name, answer="That."))
        else:
            await client.sessions.SubmitToolResult(SubmitToolResultRequest(id=name, output="Far."))
        self._answered += 1

    async def end(self):
        """The answer, and how often the command ran."""
        (ended,) = await until(lambda: all_of(self._client, self.session, "turn_ended"))
        ran = Path(self.workspace.path, "ran")
        return ended.answer.value or ended.reason, len(ran.read_text().split()) if ran.exists() else 0


async def running(stack, tenant, condition):
    query = f"RetinueTenant = '{tenant}' AND ExecutionStatus = 'Running' AND {condition}"
    return sorted([each.id async for each in (await stack.temporal()).list_workflows(query)])


async def has_running(stack, tenant, condition, count):
    return len(await running(stack, tenant, condition)) == count


async def test_every_turn_goes_on_from_its_journal(stack, cluster, tenant, client, models):
    """Each turn is at a wait, or not yet asked for, when Temporal is backed up. All get further before it
    is restored."""
    gates, agents = {}, await team(client, models, TEAM)

    def held(name):
        gates[name] = Gate()
        return gates[name].then("Done.")

    scripts = {
        "approval": (RUN, held("approval")),
        "question": (ASK, held("question")),
        "client-tool": (REMOTE, held("client-tool")),
        "at-a-later-wait": (RUN, REMOTE, ASK, "Done."),
        "overflow": (held("overflow"),),
        "ended": (RUN, "Done."),
        "cancelled": (RUN,),
        "unknown": (RUN, held("unknown")),
    }
    for name, replies in scripts.items():
        (model := models.new()).each_turn(*replies)
        await define(client, model, name, limits=Limits(input_tokens=8000))
    agents["lead"].each_turn(delegate("helper"), held("lead"))
    agents["helper"].each_turn(RUN, ASK, "Helped.")
    agents["desk"].each_turn(RUN, handoff("expert"))
    agents["expert"].in_order(REMOTE, held("expert"))

    texts = {"overflow": prose(100_000)}
    early = [*scripts.keys() - {"unknown"}, "lead", "desk"]
    stories = {name: await Story(client).start(name, texts.get(name, "Go.")) for name in early}
    await until(lambda: has_running(stack, tenant, "RetinueState STARTS_WITH 'waiting_for'", len(early) + 1))

    async with rollback(cluster):
        await stories["cancelled"].answer.cancel()
        stories["unknown"] = await Story(client).start("unknown")
        stories["unknown child"] = await Story(client).start("lead")
        answers = dict.fromkeys(stories.keys() - {"cancelled"}, 1) | {
            "at-a-later-wait": 2,
            "lead": 2,
            "desk": 2,
        }
        for name, count in answers.items():
            for _ in range(count):
                await stories[name].answer_next()
        at_a_wait = [stories["at-a-later-wait"], stories["unknown child"]]
        await asyncio.gather(stories["ended"].end(), stories["cancelled"].end())
        await asyncio.gather(*(each.next_wait() for each in at_a_wait))
        await until(lambda: all(gate.reached() for gate in gates.values()))
        await until(lambda: not stack.sql("SELECT 1 FROM sessions.signals"))
    for gate in gates.values():
        gate.open()
    for story in at_a_wait:
        await story.answer_next()

    without_command = dict.fromkeys(["question", "client-tool", "overflow"], ("Done.", 0))
    expected = dict.fromkeys(stories, ("Done.", 1)) | without_command | {"cancelled": ("cancelled", 0)}
    assert {name: await story.end() for name, story in stories.items()} == expected
    await until(lambda: has_running(stack, tenant, "WorkflowType = 'turn'", 0))


async def test_cancels_and_purges_reach_temporal_again(stack, cluster, tenant, client, model):
    """No worker runs before the restore, so only Temporal knew of each."""
    purged = (await outcome(client)).session
    model.each_turn(RUN)
    waiting = await client.ask("Go.", interactive=True)
    await until(lambda: has_running(stack, tenant, "RetinueState = 'waiting_for_approval'", 1))

    with cluster.paused("worker"):
        async with rollback(cluster):
            await waiting.cancel()
            await client.sessions.PurgeSession(PurgeSessionRequest(session=purged))
            await until(lambda: running(stack, tenant, "WorkflowType = 'purge'"))
            await until(lambda: not stack.sql("SELECT 1 FROM sessions.signals"))

    async def is_erased():
        return (await client.sessions.PurgeSession(PurgeSessionRequest(session=purged))).erased

    assert (await waiting.result()).status == "cancelled"
    await until(lambda: has_running(stack, tenant, "WorkflowType = 'turn'", 0))
    await until(is_erased)


@workflow.defn(name="turn")
class Foreign:
    """It leaves a history that the real worker cannot replay, as a stale cache does after a restore."""

    @workflow.run
    async def run(self, _: dict) -> None:
        await workflow.sleep(3600)


@pytest.mark.parametrize("first_attempt", ["failed", "timed-out"])
async def test_a_workflow_that_cannot_replay_is_replaced(stack, cluster, client, model, first_attempt):
    model.each_turn("Done.")
    temporal, runner = await stack.temporal(), UnsandboxedWorkflowRunner()

    async def is_asleep():
        with suppress(RPCError):
            events = (await handle.fetch_history()).events
            return any(each.HasField("timer_started_event_attributes") for each in events)

    cluster.kill("worker")
    answer = await client.ask("Go.")
    handle = temporal.get_workflow_handle(f"turn/{answer.session}/1")
    async with Worker(temporal, task_queue="retinue", workflows=[Foreign], workflow_runner=runner):
        await until(is_asleep)
    await handle.signal("answered", "")
    if first_attempt == "timed-out":
        # Take the task and never answer, like a slow worker. The history then names no cause of failure.
        poll, taken = PollWorkflowTaskQueueRequest(namespace="default", task_queue={"name": "retinue"}), ""
        while taken != handle.id:
            taken = (
                await temporal.workflow_service.poll_workflow_task_queue(poll)
            ).workflow_execution.workflow_id
    await cluster.start("worker")
    (ended,) = await until(lambda: all_of(client, answer.session, "turn_ended"))
    assert ended.answer.value == "Done."
