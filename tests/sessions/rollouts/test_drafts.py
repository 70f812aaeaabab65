"""Drafts, and making revisions live."""

import secrets

import pytest

from retinue.api.sessions.v1 import rollouts_pb2 as pb
from retinue.api.sessions.v1.agents_pb2 import Agent, DeleteAgentRequest, ListAgentsRequest
from retinue.core import scopes
from retinue.core.errors import FailedPrecondition, InvalidArgument, NotFound, PermissionDenied
from tests.support.journals import outcome
from tests.support.rollouts import (
    apply,
    desk,
    draft,
    echo_instructions,
    get,
    live_and_draft,
    promote,
    roll_back,
    roll_out,
)
from tests.support.teams import session_of

FAMILY = "{name: base, instructions: One}\n---\n{name: child, extends: base}"


async def states(client, name):
    listed = await client.agents.ListRevisions(pb.ListRevisionsRequest(name=name))
    return {
        each.revision: pb.RevisionState.Name(each.state).split("_")[-1].lower() for each in listed.revisions
    }


def first_release_reads(stack, tenant, name):
    query = "SELECT body FROM sessions.agents WHERE tenant = %s AND name = %s ORDER BY revision DESC LIMIT 1"
    return Agent.FromString(stack.sql(query, tenant, name)[0][0])


async def test_only_its_number_reaches_a_draft(client, model):
    await live_and_draft(client, model)
    for agent, text in (("desk", "One"), ("desk@2", "Two")):
        assert (await outcome(client, session=await session_of(client, agent))).text == text
    assert await draft(client, desk(model, "Two")) == ["desk@2 unchanged"]
    assert await draft(client, desk(model, "One")) == ["desk@1 unchanged"]
    assert await draft(client, desk(model, "Three")) == ["desk@3 changed"]
    await apply(client, desk(model, "Four"))
    assert await states(client, "desk") == {4: "live", 3: "draft", 2: "draft", 1: "retired"}


async def test_a_name_that_has_only_drafts_is_not_offered(client, model, http):
    model.script = echo_instructions
    assert await draft(client, desk(model, "One")) == ["desk@1 created"]
    assert "desk" not in (await client.agents.ListAgents(ListAgentsRequest())).names
    listed = await client.agents.ListAgents(ListAgentsRequest(with_summaries=True, with_drafts=True))
    assert [each.name for each in listed.definitions if each.draft] == ["desk"]
    with pytest.raises(NotFound, match="desk has only drafts; name one, such as desk@1"):
        await session_of(client, "desk")
    chat = {"model": "desk@1", "messages": [{"role": "user", "content": "Hi"}]}
    reply = (await http.post("/v1/chat/completions", json=chat)).json()
    assert reply["choices"][0]["message"]["content"] == "One"
    with pytest.raises(FailedPrecondition, match="no live revision"):
        await roll_out(client, "desk@1", 10)
    with pytest.raises(InvalidArgument, match="it uses desk, which has no live revision"):
        await draft(client, "{name: lead, subagents: [desk]}\n---\n{name: desk}")
    await client.agents.DeleteAgent(DeleteAgentRequest(name="desk", force=True))
    assert await draft(client, desk(model, "Again")) == ["desk@1 created"]


async def test_each_rollback_goes_one_step_back_and_the_first_release_agrees(stack, client, tenant, model):
    await live_and_draft(client, model)
    await draft(client, desk(model, "Three"))

    async def assert_live(revision):
        assert (await get(client, "desk")).revision == revision
        assert first_release_reads(stack, tenant, "desk").revision == revision

    async def previous(name="desk"):
        listed = await client.agents.ListRevisions(pb.ListRevisionsRequest(name=name))
        return listed.previous_revision if listed.HasField("previous_revision") else None

    await apply(client, "name: engineer")
    assert [await previous(name) for name in ("desk", "engineer", "orchestrator")] == [None, 0, None]

    await roll_out(client, "desk@3", 100)
    await assert_live(1)
    await promote(client, "desk")
    await assert_live(3)
    await promote(client, "desk@2")
    await assert_live(2)
    assert await previous() == 3
    for _ in range(2):
        await roll_back(client, "desk", request_id="retried")
        await assert_live(3)
    assert await previous() == 1
    await roll_back(client, "desk")
    await assert_live(1)
    with pytest.raises(FailedPrecondition, match="no earlier revision"):
        await roll_back(client, "desk")
    assert (await get(client, "desk@3")).instructions == "Three"
    await draft(client, desk(model, "Four"))
    assert await states(client, "desk") == {4: "draft", 3: "retired", 2: "retired", 1: "live"}
    with pytest.raises(FailedPrecondition, match="never been live"):
        await roll_back(client, "desk@4")
    await roll_back(client, "desk@2")
    await assert_live(2)


async def test_what_the_first_release_applies_goes_live_and_ends_a_rollout(stack, client, tenant, model):
    await live_and_draft(client, model)
    await roll_out(client, "desk@2", 100)
    body = Agent(name="desk", revision=2, instructions="Old").SerializeToString()
    stack.sql("INSERT INTO sessions.agents VALUES (%s, 'desk', 2, %s)", tenant, body)
    assert (await get(client, "desk", "ann")).instructions == "Old"
    assert await states(client, "desk") == {2: "live", 1: "retired"}
    assert (await roll_back(client, "desk")).rollout == pb.Rollout(name="desk", live_revision=1)
    assert (await get(client, "desk@2")).instructions == "Old"


async def test_a_built_in_agent_takes_a_draft_and_comes_back(client):
    await draft(client, "{name: engineer, instructions: Mine}")
    await roll_out(client, "engineer@1", 100)
    assert [(await get(client, "engineer", user)).revision for user in ("", "ann")] == [0, 1]
    await promote(client, "engineer")
    assert (await get(client, "engineer")).instructions == "Mine"
    await roll_back(client, "engineer")
    assert (await get(client, "engineer", "ann")).revision == 0


async def test_descendants_inherit_at_a_promotion_and_at_a_rollback(client):
    await apply(client, FAMILY)
    assert await draft(client, "{name: base, instructions: Two}") == ["base@2 changed"]
    await roll_out(client, "base@2", 100)
    assert (await get(client, "child", "ann")).instructions == "One"
    for change, revision, text in ((promote, 2, "Two"), (roll_back, 3, "One")):
        (inherited,) = (await change(client, "base")).changes
        assert (inherited.definition.revision, (await get(client, "child")).instructions) == (revision, text)


async def test_a_draft_that_would_drop_its_parents_later_change_cannot_go_live(client):
    await apply(client, FAMILY)
    await draft(client, "{name: child, extends: base, temperature: 0}")
    await roll_out(client, "child@2", 50)
    applied = await apply(
        client, "{name: base, instructions: One, permission_rules: [{effect: deny, tool: shell}]}"
    )
    assert applied.warnings == ["the rollout of child@2 has ended, since child@3 is live now"]
    for change in (promote(client, "child@2"), roll_out(client, "child@2", 50)):
        with pytest.raises(FailedPrecondition, match="child@2 inherits from another base"):
            await change
    assert (await roll_back(client, "child")).warnings == ["child@1 lacks later changes to base"]


async def test_drafts_of_a_parent_and_its_child_are_promoted_in_that_order(client):
    await apply(client, FAMILY)
    await draft(client, "{name: base, instructions: Two}\n---\n{name: child, extends: base, temperature: 0}")
    assert (await get(client, "child@2")).instructions == "Two"
    with pytest.raises(FailedPrecondition, match="promote that one first"):
        await promote(client, "child@2")
    await promote(client, "base@2")
    await promote(client, "child@2")
    assert (await get(client, "child")).revision == 2


async def test_an_agent_that_a_candidate_uses_stays_and_one_that_is_gone_stops_a_promotion(client, model):
    await apply(client, f"{desk(model, 'One')}\n---\n{{name: aide}}")
    await draft(client, desk(model, "Two", "subagents: [aide]"))
    await roll_out(client, "desk@2", 10)
    with pytest.raises(FailedPrecondition, match="desk uses aide"):
        await client.agents.DeleteAgent(DeleteAgentRequest(name="aide"))
    await roll_back(client, "desk")
    await client.agents.DeleteAgent(DeleteAgentRequest(name="aide"))
    with pytest.raises(FailedPrecondition, match="desk@2 uses aide, which has no live revision"):
        await promote(client, "desk@2")


async def test_only_an_operator_rolls_out_an_installation_wide_agent(stack, client):
    name, wide = f"shared-{secrets.token_hex(4)}", dict(installation_wide=True)
    async with stack.client("operators", [*scopes.CLIENT, scopes.OPERATOR]) as operator:
        with pytest.raises(InvalidArgument, match="needs a live installation-wide"):
            await draft(operator, f"{{name: {name}}}", **wide)
        await apply(operator, f"{{name: {name}, instructions: One}}", **wide)
        try:
            await apply(client, f"{{name: mine, extends: {name}}}")
            await draft(operator, f"{{name: {name}, instructions: Two}}", **wide)
            with pytest.raises(FailedPrecondition, match="is installation-wide"):
                await roll_out(client, f"{name}@2", 100)
            with pytest.raises(PermissionDenied):
                await roll_out(client, f"{name}@2", 100, **wide)
            await roll_out(operator, f"{name}@2", 100, **wide)
            assert (await get(client, name, "ann")).instructions == "Two"
            for change, text in ((promote, "Two"), (roll_back, "One")):
                await change(operator, name, **wide)
                assert (await get(client, "mine")).instructions == text
            listed = await client.agents.ListRevisions(pb.ListRevisionsRequest(name=name))
            actions = ["rollback", "promote", "rollout", "apply"]
            assert [(each.action, each.actor) for each in listed.changes] == [(each, "") for each in actions]
        finally:
            await apply(client, "{name: mine}")
            await operator.agents.DeleteAgent(DeleteAgentRequest(name=name, **wide))


async def test_a_diff_shows_what_changed(client, model):
    await live_and_draft(client, model)
    found = await client.agents.DiffRevisions(pb.DiffRevisionsRequest(after="desk@2"))
    changed = [line for line in found.diff.splitlines() if line[0] in "+-"]
    assert changed == ["--- desk@1", "+++ desk@2", "-instructions: One", "+instructions: Two"]
    assert found.fields == ["instructions"]
    assert not (await client.agents.DiffRevisions(pb.DiffRevisionsRequest(after="desk"))).diff
