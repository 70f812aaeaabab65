"""What helps to write a graph: checks, the names of tools, and conditions without quotes."""

import asyncio

import pytest

from retinue.api.execution.v1.execution_pb2 import ListToolNamesRequest
from retinue.api.sessions.v1.agents_pb2 import Agent, CheckAgentRequest, GetAgentRequest
from retinue.api.sessions.v1.definitions_pb2 import CheckDefinitionsRequest
from retinue.api.sessions.v1.sessions_pb2 import AnswerQuestionRequest, CancelTurnRequest
from retinue.core.definitions.team_tools import WORKER_TOOLS
from retinue.core.errors import InvalidArgument, NotFound
from retinue.worker.tools import own_tools
from tests.support.journals import all_of, next_of, outcome
from tests.support.teams import apply, session_of

END = {"name": "end", "done": True}


async def check(client, nodes, edges, name="flow"):
    agent = Agent(name=name, graph={"nodes": nodes, "edges": edges})
    return await client.agents.CheckAgent(CheckAgentRequest(agent=agent))


async def test_a_broken_rule_invalid_json_and_a_bad_reference_do_not_hide_each_other(client):
    nodes = [
        {"name": "a", "question": ""},
        {"name": "b", "tool": "shell", "arguments": "{"},
        {"name": "c", "agent": "assistant", "prompt": "{{inptu}}"},
        {"name": "lost"},
        END,
    ]
    edges = [{"source": "a", "targets": ["b", "c"]}, {"source": "b", "targets": ["end"], "when": ""}]

    checked = await check(client, nodes, edges)

    assert {each.path for each in checked.problems} == {
        *("graph.nodes[0].question", "graph.nodes[1].arguments", "graph.nodes[2].prompt"),
        *("graph.nodes[2]", "graph.nodes[3]", "graph.edges[1].when"),
    }
    assert not checked.yaml
    assert [each.path for each in (await check(client, [], [])).problems] == ["graph.nodes"]
    assert [each.path for each in (await check(client, [END], [], name="a\0")).problems] == ["name"]


@pytest.mark.parametrize("padding", ["", "#" * 5000], ids=["checked in the server", "checked in a child"])
async def test_in_yaml_a_broken_rule_hides_no_mistake_of_the_graph(client, padding):
    text = """name: flow
graph:
  nodes:
    - {name: a, question: ""}
    - {name: b, agent: assistant, prompt: "{{inptu}}"}
    - {name: end, done: true}
  edges: [{from: a, to: b}, {from: b, to: end}]
"""

    async def problems(text):
        request = CheckDefinitionsRequest(apply={"files": [{"name": "flow.yaml", "text": text + padding}]})
        return [(each.line, each.path) for each in (await client.agents.CheckDefinitions(request)).problems]

    assert await problems(text) == [(4, "graph.nodes[0].question"), (5, "graph.nodes[1].prompt")]
    assert await problems(text.replace("inptu", "input")) == [(4, "graph.nodes[0].question")]
    with pytest.raises(InvalidArgument, match="must not be empty"):
        await apply(client, text.replace("inptu", "input") + padding)
    with pytest.raises(NotFound):
        await client.agents.GetAgent(GetAgentRequest(name="flow"))


async def test_the_node_that_a_cancelled_run_was_at_is_drawn_as_cancelled(stack, tenant, client):
    nodes, edges = [{"name": "a", "question": "Why?"}, END], [{"source": "a", "targets": ["end"]}]
    await apply(client, (await check(client, nodes, edges)).yaml)
    answer = await client.ask("Go.", session=await session_of(client, "flow"), interactive=True)
    await next_of(answer, "question_asked")
    await client.sessions.CancelTurn(CancelTurnRequest(session=answer.session))
    await next_of(answer, "turn_ended")

    show = ("graphs", "show", "flow", "--session", answer.session)
    drawn = (await asyncio.to_thread(stack.run, *show, tenant=tenant)).stdout

    assert drawn.endswith("class n0 cancelled\n")


async def test_a_checked_graph_is_not_stored_and_its_run_names_the_done_node_that_it_reached(client):
    nodes = [{"name": "a", "tool": "update_todos", "arguments": '{"items": []}'}, END | {"name": "bad"}, END]
    edges = [{"source": "a", "targets": ["bad"], "on_failure": True}, {"source": "a", "targets": ["end"]}]
    checked = await check(client, nodes, edges)
    with pytest.raises(NotFound):
        await client.agents.GetAgent(GetAgentRequest(name="flow"))

    await apply(client, checked.yaml)
    session = await session_of(client, "flow")
    await outcome(client, session=session)

    assert [each.done_node for each in await all_of(client, session, "assistant_message")] == ["", "end"]


async def test_the_tool_names_include_the_workers_and_those_of_some_workspaces(client):
    names = (await client.execution.ListToolNames(ListToolNamesRequest(agent="flow"))).names

    assert {"write_file", "shell", "repo_explore", "publish_branch", "ask_user"} <= set(names)
    declared = {getattr(each, "name", None) for each in vars(own_tools).values()}
    assert declared >= WORKER_TOOLS


async def test_an_unknown_tool_is_applied_with_a_warning_and_no_needs_no_quotes(stack, tenant, client):
    text = b"""name: flow
graph:
  nodes:
    - {name: ask, question: Save it, choices: [yes, no]}
    - {name: save, tool: writefile}
    - {name: list, tool: list_files}
    - {name: end, done: true}
  edges:
    - {from: ask, to: [save, list], when: yes}
    - {from: ask, to: end, when: no}
    - {from: save, to: end}
    - {from: list, to: end}
"""
    done = await asyncio.to_thread(stack.run, "graphs", "apply", "-", stdin=text, tenant=tenant)

    (warning,) = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (0, "flow@1 created\n")
    assert warning.endswith(":5: graph.nodes[1].tool: unknown tool 'writefile'; did you mean 'write_file'?")
    answer = await client.ask("Go.", session=await session_of(client, "flow"), interactive=True)
    asked = await next_of(answer, "question_asked")
    await client.sessions.AnswerQuestion(AnswerQuestionRequest(id=asked.id, answer="no"))
    assert (await answer.result()).text == "no"
