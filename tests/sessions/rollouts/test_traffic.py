"""Who gets which revision during a rollout, and how a turn names the one that it got."""

import asyncio
import math

import pytest

from retinue.api.sessions.v1 import rollouts_pb2 as pb
from retinue.api.sessions.v1.manifests_pb2 import GetManifestRequest
from retinue.api.sessions.v1.sessions_pb2 import SessionOptions
from retinue.api.sessions.v1.tenants_pb2 import GetUsageRequest
from retinue.core.errors import InvalidArgument, NotFound
from retinue.models.scripted import Refuse
from tests.support import schedules
from tests.support.journals import all_of, outcome
from tests.support.models import Gate, said
from tests.support.rollouts import (
    apply,
    compare,
    desk,
    draft,
    echo_instructions,
    get,
    live_and_draft,
    roll_back,
    roll_out,
)
from tests.support.teams import delegate, handoff, session_of
from tests.support.waiting import until


async def for_each(items, work):
    slots = asyncio.Semaphore(8)

    async def one(item):
        async with slots:
            return await work(item)

    return dict(zip(items, await asyncio.gather(*map(one, items)), strict=True))


def binomial_interval(count, share, confidence=0.95):
    """The central range of how many of `count` are chosen."""
    total, bounds = 0.0, []
    for chosen in range(count + 1):
        ways = math.log(math.comb(count, chosen))
        total += math.exp(ways + chosen * math.log(share) + (count - chosen) * math.log(1 - share))
        bounds += [chosen] * ((1 - confidence) / 2 <= total)
        if total >= (1 + confidence) / 2:
            break
    return range(bounds[0], bounds[-1] + 1)


class TestShares:
    @pytest.fixture
    def tenant(self, request):
        """The tenant is part of what is hashed, so a fixed name gives the same split in every run."""
        return f"shares-{request.node.callspec.id}"

    @pytest.mark.parametrize(
        ("count", "with_turns"),
        [
            pytest.param(2000, 6, id="few-turns", marks=[pytest.mark.slow, pytest.mark.long]),
            pytest.param(
                2000,
                2000,
                id="all-turns",
                marks=[pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(3600)],
            ),
        ],
    )
    async def test_a_tenth_get_the_candidate_and_keep_it_until_the_rollback(
        self, client, model, count, with_turns
    ):
        await live_and_draft(client, model)
        model.keeps_requests = False
        users = [f"user-{number}" for number in range(count)]

        async def chosen():
            found = await for_each(users, lambda user: get(client, "desk", user))
            return {user for user, agent in found.items() if agent.revision == 2}

        async def answered_by_candidate(session):
            async def ask(user):
                await client.session(session, user=user, agent="desk")
                return await outcome(client, session=session, user=user)

            results = await for_each(talkers, ask)
            assert {(each.text, each.revision) for each in results.values()} <= {("One", 1), ("Two", 2)}
            return {user for user, each in results.items() if each.revision == 2}

        await roll_out(client, "desk@2", 10)
        tenth = await chosen()
        assert len(tenth) in binomial_interval(count, 0.1)
        talkers = [*sorted(tenth)[:with_turns], *sorted({*users} - tenth)[:with_turns]]
        for session in ("first", "second"):
            assert await answered_by_candidate(session) == tenth & {*talkers}
        await roll_out(client, "desk@2", 50)
        half = await chosen()
        assert tenth < half
        assert len(half) in binomial_interval(count, 0.5)
        assert await answered_by_candidate("first") == half & {*talkers}
        await roll_back(client, "desk")
        assert not await answered_by_candidate("first")
        print(f"of {count} users, {len(tenth)} at 10% and {len(half)} at 50%")


async def test_sessions_with_no_user_are_split_and_each_keeps_its_revision(client, model):
    await live_and_draft(client, model)
    await roll_out(client, "desk@2", 50)
    by_text = {}
    for _ in range(40):
        result = await outcome(client, session=await session_of(client, "desk"))
        by_text[result.text] = result.session
        if len(by_text) == 2:
            break
    assert set(by_text) == {"One", "Two"}
    for text, session in [*by_text.items()] * 2:
        assert (await outcome(client, session=session)).text == text


async def test_a_rollback_leaves_the_running_turn_and_reaches_the_message_that_waits(client, model):
    await live_and_draft(client, model)
    await roll_out(client, "desk@2", 100)
    gate, session = Gate(), await session_of(client, "desk")
    model.in_order(gate.then(echo_instructions), echo_instructions)
    running, waiting = [await client.ask(text, session=session) for text in ("First.", "Second.")]
    await until(gate.reached)
    await session_of(client, "desk@2")
    assert (await roll_back(client, "desk")).warnings == ["open sessions that stay pinned to desk@2: 1"]
    gate.open()
    assert [(await each.result()).text for each in (running, waiting)] == ["Two", "One"]
    for kind in ("turn_started", "turn_ended"):
        named = [(each.agent, each.revision) for each in await all_of(client, session, kind)]
        assert named == [("desk", 2), ("desk", 1)]
    for turn, revision in ((1, 2), (2, 1)):
        found = await client.manifests.GetManifest(GetManifestRequest(session=session, turn=turn))
        assert (found.manifest.agent, found.manifest.agent_revision) == ("desk", revision)
    rows = (await client.tenants.GetUsage(GetUsageRequest(group_by=["agent", "revision"]))).rows
    ends = await all_of(client, session, "turn_ended")
    assert [(each.revision, each.usage.input_tokens) for each in rows] == [
        (each.revision, each.usage.input_tokens) for each in ends[::-1]
    ]


async def test_the_candidates_input_filters_apply_to_its_users(client, model):
    await apply(client, desk(model, "One"))
    await draft(client, desk(model, "Two", "filters: [{stage: input, replace: secret, with: '*'}]"))
    await roll_out(client, "desk@2", 100)
    await outcome(client, "A secret.", session=await session_of(client, "desk"))
    assert said(model.seen[-1]) == "A *."


@pytest.mark.parametrize("way", ["subagents", "handoffs"])
async def test_an_agent_that_is_called_is_rolled_out_too_as_of_the_turns_start(client, model, models, way):
    await live_and_draft(client, model)
    gate, lead = Gate(), models.new()
    await apply(client, f"{{name: lead, model: '{lead.name}', {way}: [desk]}}")
    await roll_out(client, "desk@2", 100)
    call = delegate("desk") if way == "subagents" else handoff("desk")
    lead.each_turn(gate.then(call), lambda seen: seen.messages[-1].text)
    answer = await client.ask("Go.", session=await session_of(client, "lead"))
    await until(gate.reached)
    await roll_back(client, "desk")
    gate.open()
    result = await answer.result()
    assert "Two" in result.text
    (called,) = await all_of(client, result.session, "child_started" if way == "subagents" else "handed_off")
    assert (called.agent, called.revision) == ("desk", 2)
    assert (result.agent, result.revision) == (("lead", 1) if way == "subagents" else ("desk", 2))
    counted = {
        name: [each.revision for each in (await compare(client, name)).revisions] for name in ("lead", "desk")
    }
    assert counted == {"lead": [1], "desk": [2] if way == "subagents" else []}


async def test_pinned_sessions_and_schedules_move_from_their_next_turn(client, model):
    await live_and_draft(client, model)
    gate, pinned, free = Gate(), await session_of(client, "desk@2"), await session_of(client, "desk")
    schedule = await schedules.create(client, delay="9d", new_session=SessionOptions(agent="desk@2"))
    model.in_order(gate.then(echo_instructions), echo_instructions)
    running = await client.ask("Go.", session=pinned)
    await until(gate.reached)

    def move(**fields):
        return client.agents.MoveSessions(pb.MoveSessionsRequest(**fields))

    assert await move(pinned_to="desk@2", to="desk") == pb.MoveSessionsResponse(sessions=1, schedules=1)
    gate.open()
    assert (await running.result()).revision == 2
    assert (await outcome(client, session=pinned)).text == "One"
    assert (await schedules.get(client, schedule)).new_session.agent == "desk"
    assert (await move(session=free, to="desk@2")).sessions == 1
    assert (await outcome(client, session=free)).text == "Two"
    with pytest.raises(InvalidArgument, match="only to another revision"):
        await move(session=free, to="assistant")
    with pytest.raises(NotFound, match="desk has no revision 9"):
        await move(pinned_to="desk@2", to="desk@9")


async def test_a_comparison_counts_turns_and_feedback_by_revision(client, model):
    await live_and_draft(client, model)
    refusal = Refuse(400, {"error": {"message": "No."}})
    model.script = lambda seen: refusal if said(seen) == "Fail." else echo_instructions(seen)

    async def turn(user, agent, text, score):
        result = await outcome(client, text, session=await session_of(client, agent, user=user))
        await client.feedback(result.session, score=score, comment="Noted.")

    await turn("ann", "desk", "Go.", 1)
    await roll_out(client, "desk@2", 100)
    await turn("ann", "desk", "Go.", 0.5)
    await turn("ann", "desk", "Fail.", 0)
    await turn("bob", "desk@2", "Go.", None)
    compared = await compare(client, "desk")
    old, new = compared.revisions
    assert (compared.baseline_revision, old.turns, old.completion.HasField("difference")) == (1, 1, False)
    assert dict(new.statuses) == {"completed": 2, "failed": 1}
    assert (new.completion.turns, new.completion.units, new.completion.estimate.value) == (3, 2, 2 / 3)
    assert (new.feedback.turns, new.feedback.units, new.feedback.estimate.value) == (2, 1, 0.25)
    assert (
        new.feedback.difference.low
        < new.feedback.difference.value
        == -0.75
        < 0
        < new.feedback.difference.high
    )
    assert 0 < new.latency.estimate.value < 100
    # The test's model has no price.
    assert old.cost.turns == 0
    (assigned,) = (await compare(client, "desk", rollout_only=True)).revisions
    assert (assigned.revision, assigned.turns) == (2, 2)
