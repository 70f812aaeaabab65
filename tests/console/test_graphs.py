"""Building graphs, and running them."""

import asyncio
import json
import re
import signal
from pathlib import Path

import httpx2
import pytest
from playwright.async_api import expect

from retinue.api.sessions.v1.agents_pb2 import DECISION_MODE_SHADOW, GetAgentRequest
from retinue.core import scopes
from retinue.models.scripted import Refuse
from tests.support.console import NARROW, WIDE, person_at
from tests.support.models import Gate, said
from tests.support.servers import free_ports
from tests.support.teams import apply

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
SMALL = "{name: flow, graph: {nodes: [%s, {name: end, done: true}], edges: [{from: a, to: end}]}}"
RELEASE_NOTES = (Path(__file__).parents[2] / "examples/agents/release-notes.yaml").read_text()
# Where each node, arrow and label is drawn, and the view of them all.
DRAWING = """() => Object.fromEntries([
    ["view", document.querySelector(".react-flow__viewport").style.transform],
    ...[...document.querySelectorAll(".react-flow__node")]
        .map((each) => [each.ariaLabel, each.style.transform]),
    ...[...document.querySelectorAll(".react-flow__edge")].map((each) => [each.ariaLabel, [
        each.querySelector("path").getAttribute("d"),
        each.querySelector(".react-flow__edge-textwrapper")?.getAttribute("transform").match(/\\d+/)[0],
    ]]),
])"""


def node(person, name):
    return person.page.get_by_label(f"Node {name}", exact=True)


def arrow(person, source, target):
    return person.page.get_by_label(f"Arrow from {source} to {target}", exact=True)


def problems(person):
    return person.role("list", "Problems").get_by_role("listitem")


async def is_in_state(person, name, state):
    await expect(node(person, name).locator(".graph-node")).to_have_attribute("data-state", state)


async def colour_of(person, name):
    box = node(person, name).locator(".graph-node")
    return await box.evaluate("(each) => getComputedStyle(each).backgroundColor")


async def fills(person, **fields):
    for label, text in fields.items():
        await person.types(label, text)


async def chooses(person, label, option):
    await person.page.get_by_label(label, exact=True).select_option(label=option)


async def deselects(person):
    await person.role("region", "Diagram").click(position={"x": 5, "y": 5})


async def has_status(person, text):
    await expect(person.page.locator(".page-header").get_by_role("status")).to_have_text(text)


async def runs(person, text):
    await person.types("Input", text)
    await person.presses("Run")


async def stored(client, name):
    return (await client.agents.GetAgent(GetAgentRequest(name=name))).agent.graph


async def test_a_graph_is_built_fixed_saved_run_and_watched(client, model, person):
    gate = Gate()
    model.script = gate.then(lambda seen: f"<b>{said(seen)}</b>")
    await person.opens("graphs")
    await person.sees("orchestrator")
    await person.checks_view("graphs")
    await person.presses("New graph")
    await person.types("Name", "notes")
    await person.presses("Open the builder")

    await node(person, "work").click()
    await fills(person, Name=MARKUP, Prompt="Draft {{inptu}}")
    await chooses(person, "Decisions", "Shadow")
    await expect(person.role("region", "Selection")).to_contain_text("did you mean 'input'?")
    await person.presses("Add question node")
    await fills(person, Name="confirm", Question="", Choices="yes\nno")
    await expect(problems(person)).to_contain_text(["not be empty", "unreachable", "inptu"])
    await expect(person.page.locator("[data-problem=danger] b")).to_have_text([MARKUP, "confirm"])
    await person.presses("Save")
    await person.sees("Not saved: the graph has problems")
    await person.checks_view("graph-problems")

    await fills(person, Question="Publish {{previous}}?")
    await problems(person).filter(has_text="inptu").get_by_role("button").click()
    await fills(person, Prompt="Draft {{input}}")
    await node(person, MARKUP).locator(".source").drag_to(node(person, "confirm"), steps=5)
    await person.sees(f"{MARKUP} → confirm")
    await deselects(person)
    await chooses(person, "Go to", f"{MARKUP} → end")
    await person.presses("Delete")
    await person.presses("Add tool node")
    await fills(person, Name="publish", Tool="writefile")
    await expect(node(person, "publish").locator(".graph-node")).to_have_attribute(
        "title", re.compile(re.escape("unknown tool 'writefile'; did you mean 'write_file'?"))
    )
    await fills(person, Tool="shell", Arguments='{"command": "echo published"}')
    await chooses(person, "Connect to", "end")
    for target, output in (("publish", '"yes"'), (MARKUP, "no")):
        await node(person, "confirm").click()
        await chooses(person, "Connect to", target)
        await chooses(person, "Taken", "When the output is")
        await fills(person, Output=output)
    await expect(problems(person)).to_contain_text(["max_node_visits"])
    await deselects(person)
    await person.types("Most visits to a node", "2")
    await expect(problems(person)).to_have_count(0)
    await expect(person.role("alert")).to_have_count(0)

    # Running saves first.
    await runs(person, "the notes")
    await has_status(person, "Revision 1")
    await is_in_state(person, MARKUP, "running")
    gate.open()
    await is_in_state(person, "confirm", "waiting")
    await person.page.reload()
    await node(person, MARKUP).click()
    question = person.role("region", "Question")
    await expect(question).to_contain_text("Publish <b>Draft the notes</b>?")
    for size in (NARROW, WIDE):
        await person.page.set_viewport_size(size)
        await person.role("button", "Run", exact=True).scroll_into_view_if_needed()
        await expect(question).to_be_in_viewport(ratio=1)
    await expect(person.role("button", "Answer")).to_be_disabled()
    await person.types("Your answer", "Yes please")
    await person.presses("Answer")
    await expect(question.get_by_role("alert")).to_contain_text("yes")
    await is_in_state(person, "confirm", "waiting")
    await person.checks_view("graph-waiting")

    await person.presses("yes")
    await expect(person.role("region", "Approval of shell")).to_contain_text("echo published")
    await person.presses("Approve")
    await is_in_state(person, "end", "done")
    await deselects(person)
    await expect(person.role("region", "Run").locator("pre")).to_contain_text("published")
    assert await colour_of(person, "end") != await colour_of(person, "publish")
    assert await person.page.locator("main img, main b b, pre b, p b").count() == 0
    await person.checks_view("graph-done")
    graph = await stored(client, "notes")
    assert (graph.nodes[0].name, graph.nodes[0].decision_mode) == (MARKUP, DECISION_MODE_SHADOW)
    assert [edge.when for edge in graph.edges if edge.when] == ['"yes"', '"no"']


async def test_dragging_renaming_and_the_keys_change_only_what_they_should(client, person):
    arguments = '{path: NOTES.md, "{{draft}}": [\'{{ "draft" }} {{{{draft}}\', 12345678901234567890]}'
    await apply(client, RELEASE_NOTES.replace('{path: NOTES.md, content: "{{draft}}"}', arguments))
    original, page = await stored(client, "release-notes"), person.page
    await person.opens("graphs/release-notes")
    await expect(arrow(person, "confirm", "end")).to_have_text("no")
    await person.checks_view("graph")

    box = await node(person, "facts").bounding_box()
    before = await page.evaluate(DRAWING)
    await page.mouse.move(box["x"] + 30, box["y"] + 10)
    await page.mouse.down()
    await page.mouse.move(box["x"] + 10, box["y"] + 10, steps=5)
    await page.mouse.up()
    await has_status(person, "Not saved")
    after = await page.evaluate(DRAWING)
    moved = {name for name in before if before[name] != after[name]}
    assert moved == {"Node facts", "Arrow from draft to facts", "Arrow from facts to judge"}

    await person.presses("Tidy")
    await has_status(person, "Revision 1")
    await person.presses("Undo")
    await page.keyboard.press("Delete")
    await expect(node(person, "facts")).to_have_count(0)
    await page.keyboard.press("Control+z")
    await expect(node(person, "facts")).to_be_visible()
    await arrow(person, "draft", "style").press("Enter")
    await page.keyboard.press("Delete")
    await expect(arrow(person, "draft", "style")).to_have_count(0)
    await expect(arrow(person, "draft", "facts")).to_have_count(1)
    await page.keyboard.press("Control+z")
    await page.keyboard.press("Control+Shift+z")
    await expect(problems(person)).to_contain_text(["'style' is unreachable"])
    await person.presses("Undo")

    await node(person, "draft").click()
    await person.types("Name", "")
    await page.get_by_label("Name", exact=True).press_sequentially("judge")
    await person.presses("Save")
    await person.sees("Not saved: the graph has problems", "Another node is called 'judge'")
    assert await stored(client, "release-notes") == original
    await person.types("Name", "first draft")
    await page.keyboard.press("Control+s")
    await has_status(person, "Revision 2")
    await expect(person.role("alert")).to_have_count(0)

    graph = await stored(client, "release-notes")
    _, facts, style, _, confirm, save, end = graph.nodes
    assert facts.prompt.endswith(': {{"first draft"}}')
    assert (confirm.question, end.result) == ('Save these notes? {{"first draft"}}', '{{"first draft"}}')
    assert json.loads(save.arguments)["{{draft}}"] == [
        '{{ "first draft" }} {{{{draft}}',
        12345678901234567890,
    ]
    assert (graph.edges[0].source, graph.edges[0].targets) == ("first draft", ["facts", "style"])
    # The form shows neither of these.
    assert style.model_settings.HasField("temperature")
    assert style.limits.HasField("tool_calls")
    await page.reload()
    await expect(arrow(person, "judge", "confirm")).to_have_count(1)
    assert (await page.evaluate(DRAWING))["Node facts"] == after["Node facts"]


async def test_a_save_never_overwrites_unasked_and_an_old_revision_is_restored(stack, tenant, client, person):
    await apply(client, SMALL % "{name: a, agent: assistant}")
    first = await stored(client, "flow")
    await person.opens("graphs/flow")
    await node(person, "a").click()
    await fills(person, Prompt="Mine.")
    # A draft outlasts a visit to another view.
    await person.follows("Graphs")
    await person.follows("flow")
    await apply(client, SMALL % "{name: a, tool: list_files}")
    await person.presses("Save")
    await person.sees("someone has made revision 2", "prompt: Mine.", "tool: list_files")
    await person.checks_view("graph-conflict")
    await person.presses("Undo")
    await person.presses("Save mine over it")
    await has_status(person, "Revision 3")
    assert await stored(client, "flow") == first

    await fills(person, Prompt="Mine again.")
    await apply(client, SMALL % "{name: a, tool: writefile}")
    await person.presses("Save")
    await person.sees("someone has made revision 4")
    await person.presses("Drop mine")
    await has_status(person, "Revision 4")
    await expect(node(person, "a")).to_contain_text("unknown tool 'writefile'")

    await chooses(person, "Revision", "Revision 2 (retired)")
    await person.sees("Revision 2 is not live")
    await person.presses("Restore")
    await has_status(person, "Revision 5")
    await expect(person.page).to_have_url(f"{person.url}/console/graphs/flow")
    assert (await stored(client, "flow")).nodes[0].tool == "list_files"
    await person.follows("History")
    await expect(person.page).to_have_url(f"{person.url}/console/agents/flow/revisions")
    await person.sees_no("There is nothing at this address")

    await person.opens("graphs/orchestrator", stack.token(tenant, ["sessions.read"]))
    await has_status(person, "Built in")
    await node(person, "plan").click()
    await expect(person.page.get_by_label("Prompt", exact=True)).to_be_disabled()
    await expect(person.role("button", re.compile("^(Save|Run|Delete|Add .*)$"))).to_have_count(0)
    await person.opens("graphs/assistant")
    await person.sees("is an agent; give a graph's name")


async def test_retries_failures_and_a_cancellation_show_at_their_node(client, model, person):
    await apply(client, SMALL % "{name: a, agent: assistant}")
    gate = Gate()
    model.in_order(
        Refuse(500, {"error": {"message": "The server is overloaded."}}),
        gate.then(Refuse(400, {"error": {"message": "No such thing."}})),
    )
    await person.opens("graphs/flow")
    await runs(person, "Go.")
    await is_in_state(person, "a", "retrying")
    await person.sees(re.compile("Attempt 1 failed: .*The server is overloaded"))
    await person.checks_view("graph-retrying")
    gate.open()
    await is_in_state(person, "a", "failed")
    await node(person, "a").click()
    await expect(person.role("region", "Selection")).to_contain_text("No such thing")
    await person.checks_view("graph-failed")
    colours = {await colour_of(person, name) for name in ("a", "end")}

    held = Gate()
    model.script = held.then("Too late.")
    await runs(person, "Again.")
    await is_in_state(person, "a", "running")
    colours.add(await colour_of(person, "a"))
    await person.presses("Stop")
    await is_in_state(person, "a", "cancelled")
    assert len(colours | {await colour_of(person, "a")}) == 4
    held.open()


async def test_a_waiting_run_is_followed_through_a_restart(browser, stack, tenant, client, gateway):
    await apply(client, SMALL % "{name: a, question: 'Go on?', choices: [yes, no]}")
    async with person_at(browser, gateway.url, stack.token(tenant)) as person:
        await person.opens("graphs/flow")
        await runs(person, "Go.")
        await is_in_state(person, "a", "waiting")
        await asyncio.to_thread(gateway.stop)
        await person.sees("Reconnecting…")
        await asyncio.to_thread(gateway.start)
        await person.presses("no")
        await is_in_state(person, "end", "done")
        await person.sees_no("Reconnecting…")
        await expect(person.role("alert")).to_have_count(0)


async def test_the_command_needs_no_gateway_and_runs_a_revision_in_a_folder(
    browser, stack, tenant, client, tmp_path
):
    (tmp_path / "here.txt").write_text("")
    await apply(client, SMALL % "{name: a, tool: list_files}")
    await apply(client, SMALL % "{name: a, agent: assistant}")
    (port,), token = free_ports(1), stack.token(tenant, [*scopes.CLIENT, scopes.OPERATOR])
    origin = f"http://127.0.0.1:{port}"
    options = ["--workspace", str(tmp_path), "--port", str(port), "--no-browser"]
    remote = {"RETINUE_ADDRESS": stack.endpoints["grpc"], "RETINUE_TOKEN": token}
    remote["RETINUE_EXECUTION_ADDRESS"] = stack.endpoints["execution"]
    command, environment = stack.command("graphs", "edit", "flow@1", *options, tenant=tenant, **remote)
    server = await asyncio.create_subprocess_exec(*command, env=environment, stdout=-1, stderr=-1)
    try:
        address = (await server.stdout.readline()).decode().strip()
        assert address.startswith(origin), await server.stderr.read()
        assert token not in address
        async with person_at(browser, origin, token) as person, httpx2.AsyncClient(trust_env=False) as http:
            await person.page.goto(address)
            await runs(person, "Go.")
            await expect(person.role("region", "Run")).to_contain_text("here.txt")
            rpc = f"{origin}/retinue.api.sessions.v1.AgentService/ListAgents"
            for headers in ({}, {"Authorization": "Bearer another"}):
                assert (await http.post(rpc, json={}, headers=headers)).status_code == 401
            server.send_signal(signal.SIGINT)
            assert b"Traceback" not in (await server.communicate())[1]
    finally:
        if server.returncode is None:
            server.kill()

    new, agent = await asyncio.gather(
        *(
            asyncio.to_thread(stack.run, "graphs", "edit", name, "--no-browser", tenant=tenant)
            for name in ("unused", "assistant")
        )
    )
    assert new.stdout.startswith(f"{stack.endpoints['http']}/console/graphs/unused#token=")
    assert (agent.stdout, "assistant is an agent" in agent.stderr) == ("", True)
