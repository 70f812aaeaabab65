"""Input whose check could take any amount of time ends in an answer, and stops no other tenant."""

import asyncio
import json

import pytest

from retinue.api.sessions.v1.agents_pb2 import (
    FILTER_STAGE_INPUT,
    RULE_EFFECT_DENY,
    Filter,
    Limits,
    PermissionRule,
)
from retinue.clients import Tool
from retinue.core.errors import FailedPrecondition, InvalidArgument
from retinue.models.scripted import Call
from tests.support.journals import all_of, define, outcome
from tests.support.teams import apply, session_of
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


# Both choices visit every level below before they fail, so the work doubles with each level.
DOUBLING = {"anyOf": [{"properties": {"x": {"$ref": "#"}}, "required": [name]} for name in "ab"]}
DEEP = json.loads('{"b": 1, "x": ' * 40 + '{"b": 1}' + "}" * 40)


async def test_an_answer_that_makes_a_pattern_backtrack_is_corrected(client, model):
    model.in_order(json.dumps("some words " * 6 + "!"), '"some words"')
    result = await outcome(client, output_schema={"type": "string", "pattern": "^([a-z]+ ?)*$"})
    assert (result.status, result.text) == ("completed", '"some words"')
    assert "does not match" in model.seen[-1].messages[-1].text


async def test_a_check_that_would_never_end_is_stopped_while_another_tenant_is_served(
    stack, tenant, client, model, models
):
    model.in_order(json.dumps(DEEP))
    stuck = asyncio.create_task(outcome(client, output_schema=DOUBLING, limits=Limits(repairs=0)))
    await until(lambda: model.seen)
    async with stack.client(f"{tenant}-other") as other:
        await define(other, own_model := models.new())
        own_model.in_order('"a"')
        assert (await outcome(other, output_schema={"pattern": "a"})).status == "completed"
    result = await stuck
    assert (result.status, result.reason) == ("limit_reached", "output_schema")
    (reply,) = await all_of(client, result.session, "assistant_message")
    assert "takes more than 2 s of CPU time" in reply.schema_errors[0]


async def test_a_call_whose_check_would_never_end_is_not_run(client, model):
    schema, ran = {"patternProperties": {"^(a+)+$": {}}}, []
    model.each_turn(Call("look", {"a" * 99 + "!": 1}), "Done.")
    result = await outcome(client, tools=[Tool("look", "Looks.", lambda **given: ran.append(given), schema)])
    assert (result.status, ran) == ("completed", [])
    assert "takes more than 2 s of CPU time" in model.results[0]


async def test_a_prepared_step_whose_check_would_never_end_is_not_kept(client, model):
    plan = {"steps": [{"when": "always", "tool": "look", "arguments": DEEP}]}
    model.each_turn(Call("prepare_steps", plan), "Done.")
    await outcome(
        client, tools=[Tool("look", "Looks.", print, DOUBLING)], switches=["prepared_continuations"]
    )
    assert "Step 1: checking its arguments takes more than 2 s" in model.results[0]


async def test_arguments_are_repaired_and_checked_through_references_and_patterns(client, model):
    schema = {"properties": {"count": {"$ref": "#/$defs/n"}, "id": {"pattern": r"^(?!0)(\d)\1$"}}}
    schema["$defs"] = {"n": {"type": "integer"}}
    model.each_turn(Call("look", {"id": "00"}), Call("look", {"count": "3", "id": "11"}), "Done.")
    await outcome(client, tools=[Tool("look", "Looks.", lambda **given: given, schema)])
    assert "does not match" in model.results[0]
    assert json.loads(model.results[1]) == {"count": 3, "id": "11"}


async def test_many_large_schemas_are_accepted_and_a_flaw_in_the_last_is_named(client):
    schema = {"properties": {f"p{number}": {"type": "string"} for number in range(2000)}}
    tools = [Tool(f"t{number}", "A tool.", print, schema) for number in range(16)]
    flawed = Tool("last", "A tool.", print, {"properties": {"a": {"pattern": "("}}})
    with pytest.raises(InvalidArgument, match=r"input_schema of last .* \$.properties.a.pattern"):
        await client.ask("Go.", tools=[*tools, flawed])


async def test_a_graph_whose_edge_would_never_be_chosen_ends(client, model):
    nodes = [{"name": "a", "agent": "assistant", "output_schema": {}}, {"name": "end", "done": True}]
    edges = [{"from": "a", "to": "end", "fits": DOUBLING}]
    await apply(client, json.dumps({"name": "flow", "graph": {"nodes": nodes, "edges": edges}}))
    model.in_order(json.dumps(DEEP))
    result = await outcome(client, session=await session_of(client, "flow"))
    assert (result.status, result.reason) == ("limit_reached", "too_costly")


async def test_a_chain_of_filters_cannot_multiply_a_text(client, model):
    await define(
        client, model, filters=[Filter(stage=FILTER_STAGE_INPUT, replace="a", replacement="a" * 2000)] * 32
    )
    with pytest.raises(FailedPrecondition, match="TextTooLong"):
        await client.ask("a")


async def test_many_rules_still_refuse_a_call_and_a_huge_glob_is_refused(client, model):
    def denying(*globs):
        return [
            PermissionRule(effect=RULE_EFFECT_DENY, tool="shell", arguments={"command": each})
            for each in globs
        ]

    await define(client, model, permission_rules=denying(*(f"tool{number} *" for number in range(256))))
    model.each_turn(Call("shell", {"command": "true; tool255 x"}), "Done.")
    await outcome(client)
    assert "a rule forbids this call" in model.results[0]
    with pytest.raises(InvalidArgument, match="over the limit of 4,096 characters"):
        await define(client, model, permission_rules=denying("[" * 4097))
