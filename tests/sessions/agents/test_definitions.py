"""Applying definitions through the API: revisions, pins, and what an operator applies for everyone."""

import asyncio
import secrets

import pytest

from retinue.api.sessions.v1 import agents_pb2 as pb
from retinue.api.sessions.v1.definitions_pb2 import ApplyDefinitionsRequest, CheckDefinitionsRequest
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.core import errors, scopes
from retinue.models.scripted import Call
from tests.support.journals import define, outcome
from tests.support.models import Gate
from tests.support.waiting import until


def request_for(*texts, **more):
    files = [{"name": f"{n}.yaml", "text": text} for n, text in enumerate(texts)]
    return ApplyDefinitionsRequest(files=files, **more)


async def apply(client, *texts, **more):
    return await client.agents.ApplyDefinitions(request_for(*texts, **more))


async def get(client, name):
    return (await client.agents.GetAgent(pb.GetAgentRequest(name=name))).agent


async def names(client):
    return (await client.agents.ListAgents(pb.ListAgentsRequest())).names


@pytest.fixture
async def operator(stack, tenant):
    async with stack.client(f"{tenant}-operator", (*scopes.CLIENT, scopes.OPERATOR)) as client:
        yield client


@pytest.fixture
def shared(stack):
    """A name for an installation-wide agent, which the stack's other tests must not see."""
    name = f"shared-{secrets.token_hex(4)}"
    yield name
    stack.sql("DELETE FROM sessions.agents WHERE name = %s", name)


async def test_files_are_applied_all_or_none_and_a_check_locates_each_problem(client):
    before, good, bad = await names(client), "name: a\nhandoffs: [b]", "name: b\n\nsubagents: [a, enginer]"
    with pytest.raises(errors.InvalidArgument, match=r"1\.yaml:3: subagents\[1\]: unknown agent") as refusal:
        await apply(client, good, bad)
    assert refusal.value.reason == "INVALID_DEFINITION"
    (problem,) = (
        await client.agents.CheckDefinitions(CheckDefinitionsRequest(apply=request_for(good, bad)))
    ).problems
    assert (problem.file, problem.line, problem.path, problem.definition) == (
        "1.yaml",
        3,
        "subagents[1]",
        "b",
    )
    checked = await client.agents.CheckDefinitions(
        CheckDefinitionsRequest(apply=request_for(good, "name: b"))
    )
    assert await names(client) == before == ["assistant", "engineer", "orchestrator", "unattended-engineer"]
    assert (await apply(client, good, "name: b")).changes == checked.changes
    assert await names(client) == sorted([*before, "a", "b"])


async def test_a_large_file_has_the_same_problems_as_a_small_one(client):
    async def problems(*texts):
        request = CheckDefinitionsRequest(apply=request_for(*texts))
        return [
            (each.file, each.line, each.path)
            for each in (await client.agents.CheckDefinitions(request)).problems
        ]

    for padding in ("", "\ninstructions: " + "word " * 1000):
        breaks_a_rule = "name: a\npermission_rules:\n- {effect: deny, tool: a}\n- {effect: deny}" + padding
        found = [("0.yaml", 4, "permission_rules[1].tool")]
        assert await problems(breaks_a_rule) == found
        assert await problems(breaks_a_rule, "name: b\ncolour: red") == [*found, ("1.yaml", 2, "colour")]
        assert await problems("name: a" + padding) == []


async def test_a_message_passes_the_same_checks_as_yaml(client, model):
    with pytest.raises(errors.InvalidArgument, match="a: extends: inheritance cycle"):
        await define(client, model, "a", extends="a")
    with pytest.raises(errors.InvalidArgument, match="only a YAML definition can name a file"):
        await define(client, model, "a", knowledge=[{"file": "notes.md"}])
    agent = await define(client, model, "a", revision=7, installation_wide=True)
    assert (agent.revision, agent.installation_wide) == (1, False)


async def test_a_session_follows_the_latest_or_keeps_its_pin_with_the_parents(client, model):
    await apply(
        client, f"name: parent\ninstructions: Old.\n---\nname: child\nextends: parent\nmodel: {model.name}"
    )
    following, pinned = await client.session(agent="child"), await client.session(agent="child@1")
    await apply(client, "name: parent\ninstructions: New.")
    for session, instructions in ((following, "New."), (pinned, "Old.")):
        await outcome(client, session=session.id)
        assert model.seen[-1].system.startswith(instructions)
    assert len((await client.sessions.ListSessions(ListSessionsRequest(agent="child"))).sessions) == 2
    child = await get(client, "child")
    assert (child.revision, child.instructions, child.written.HasField("instructions")) == (2, "New.", False)
    with pytest.raises(errors.NotFound, match="child has no revision 3"):
        await client.session(agent="child@3")
    with pytest.raises(errors.NotFound, match="no agent chlid; did you mean child"):
        await client.session(agent="chlid")


async def test_a_revision_applied_in_mid_turn_waits_for_the_next_turn(client, model):
    gate, session = Gate(), await client.session()
    model.in_order(gate.then(Call("update_todos", {"items": []})), "Done.")
    answer = await client.ask("Go.", session=session.id)
    await until(gate.reached)
    await apply(client, f"name: assistant\ninstructions: New.\ntools: []\nmodel: {model.name}")
    gate.open()
    await answer.result()
    await outcome(client, session=session.id)
    seen = [(each.system.startswith("New."), bool(each.tools)) for each in model.seen]
    assert seen == [(False, True), (False, True), (True, False)]


async def test_applies_at_once_lose_no_change_and_close_no_cycle(client):
    await asyncio.gather(*(apply(client, f"name: a\ninstructions: v{n}\n---\nname: b") for n in range(5)))
    assert {(await get(client, f"a@{n + 1}")).instructions for n in range(5)} == {f"v{n}" for n in range(5)}
    both = apply(client, "name: a\nextends: b"), apply(client, "name: b\nextends: a")
    results = await asyncio.gather(*both, return_exceptions=True)
    assert sum(isinstance(each, errors.InvalidArgument) for each in results) == 1


async def test_every_tenant_can_use_an_operators_agent_and_none_can_override_it(
    client, operator, shared, model
):
    text = f"name: {shared}\ninstructions: For all.\nmodel: {model.name}"
    with pytest.raises(errors.PermissionDenied, match="operator"):
        await apply(client, text, installation_wide=True)
    await apply(operator, text, installation_wide=True)
    await outcome(client, session=(await client.session(agent=shared)).id)
    assert model.seen[-1].system.startswith("For all.")
    for tenant in (client, operator):
        with pytest.raises(errors.InvalidArgument, match="is installation-wide"):
            await define(tenant, model, shared)
    await apply(operator, "name: private")
    with pytest.raises(errors.InvalidArgument, match="unknown agent 'private'"):
        await apply(operator, f"name: {shared}\nextends: private", installation_wide=True)


async def test_an_operators_agent_takes_a_name_over_and_its_changes_reach_heirs(
    client, operator, shared, tenant
):
    heirs = f"name: heir\nextends: {shared}\n---\nname: frail\nextends: {shared}\nmodel: m"
    await apply(client, f"name: {shared}\ninstructions: Mine.\nprovider: openai", heirs)
    applied = await apply(operator, f"name: {shared}\ninstructions: Theirs.", installation_wide=True)
    (warning,) = applied.warnings
    assert warning.startswith(f"in the tenant {tenant}, frail keeps its revision")
    found = [await get(client, each) for each in (shared, "heir", "heir@1", "frail")]
    assert [(each.revision, each.instructions, each.installation_wide) for each in found] == [
        (2, "Theirs.", True),
        (2, "Theirs.", False),
        (1, "Mine.", False),
        (1, "Mine.", False),
    ]
    with pytest.raises(errors.FailedPrecondition, match="given way"):
        await client.session(agent=f"{shared}@1")


async def test_of_changes_made_to_the_same_revision_only_one_is_stored(client):
    await apply(client, "name: shared", base_revisions={"shared": 0})
    changes = (
        apply(client, f"{{name: shared, description: d{n}}}", base_revisions={"shared": 1}) for n in range(4)
    )
    results = await asyncio.gather(*changes, return_exceptions=True)
    assert [each.reason for each in results if isinstance(each, errors.Aborted)] == ["REVISION_CONFLICT"] * 3
    assert (await get(client, "shared")).revision == 2


@pytest.mark.parametrize("lines", [1, 1000])
async def test_an_agent_comes_back_as_yaml_that_applies_unchanged(client, lines):
    parent = "name: parent\ninstructions: |\n" + "  Say no: 1e3.\n" * lines
    await apply(client, parent, "{name: child, extends: parent, temperature: 0}")
    found = await client.agents.GetAgent(pb.GetAgentRequest(name="child", with_yaml=True))
    assert found.written_yaml == "name: child\nextends: parent\ntemperature: 0\n"
    assert found.yaml.count("Say no: 1e3.") == lines
    own = await client.agents.GetAgent(pb.GetAgentRequest(name="parent", with_yaml=True))
    assert own.yaml == own.written_yaml == parent
    again = await apply(client, own.written_yaml, found.written_yaml)
    assert [each.outcome for each in again.changes] == ["unchanged", "unchanged"]
    assert not (await client.agents.GetAgent(pb.GetAgentRequest(name="child"))).yaml
