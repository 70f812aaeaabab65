"""The guide's examples in Node, and the example's page in Chromium."""

import asyncio
import json

import pytest
from playwright.async_api import expect

from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.models.scripted import Call, Say
from tests.support.browser import chromium
from tests.support.gateways import Gateway
from tests.support.manual import blocks
from tests.support.models import said
from tests.support.node import node_environment, run_node
from tests.support.relay import Relay
from tests.support.servers import free_ports, running
from tests.support.stack import ROOT
from tests.support.typescript import QUIET, SDK, STORY, HeldStory, copy_sources
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(600)]


@pytest.fixture
def example(clone):
    copy_sources(clone, "examples/browser")
    folder = clone / "examples/browser"
    run_node("npm", "install", *QUIET, cwd=folder)
    run_node("npm", "run", "build", cwd=folder)
    return folder


async def test_the_guides_examples_compile_and_run(project, clone, stack, tenant, client, model):
    def script(seen):
        last = seen.messages[-1]
        if last.role == "tool":
            return Say(last.text)
        if said(seen) == "Where is order 1042?":
            return Say(calls=[Call("order_status", {"order": 1042})])
        return Say("It is 4711." if "code is 4711" in last.text else "Done.")

    model.script = script
    (project / "guide.ts").write_text("".join(blocks("typescript", "ts")))
    (project / "page.ts").write_text((ROOT / "examples/browser/page.ts").read_text())
    tools = clone / SDK / "node_modules"
    flags = [
        "--strict",
        "--skipLibCheck",
        "--module",
        "nodenext",
        "--target",
        "es2022",
        "--types",
        "node",
        "--typeRoots",
    ]
    await asyncio.to_thread(
        run_node, tools / ".bin/tsc", *flags, tools / "@types", "guide.ts", "page.ts", cwd=project
    )
    variables = {"RETINUE_URL": stack.endpoints["http"], "RETINUE_TOKEN": stack.token(tenant)}
    output = await asyncio.to_thread(run_node, "node", "guide.js", cwd=project, **variables)
    assert output.splitlines() == [
        "Done.",
        "completed, turn 1",
        "It is 4711.",
        '{"order":1042,"status":"shipped"}',
        "Idle: tour",
        "Hello, file.",
        "SESSION_NOT_FOUND",
    ]


async def test_the_page_shows_the_whole_text_after_dropped_connections(example, stack, tenant, client, model):
    story, (port,), log = HeldStory(model, 2), free_ports(1), example / "server.log"
    origin = f"http://127.0.0.1:{port}"
    allowed = {"RETINUE_GATEWAY__ALLOWED_ORIGINS": json.dumps([origin])}
    with Gateway(stack, example / "gateway.log", **allowed) as gateway:
        async with Relay(gateway.url) as relay, chromium() as browser:
            variables = node_environment(
                RETINUE_URL=relay.url, RETINUE_TOKEN=stack.token(tenant), PORT=str(port)
            )
            with running(["node", "server.js"], log, cwd=example, env=variables):
                await until(lambda: origin in log.read_text())
                page = await browser.new_page()
                await page.goto(origin)
                await page.get_by_label("Message").fill("Tell it.")
                await page.get_by_role("button").click()

                async def shows(text):
                    await expect(page.locator("#answer")).to_have_js_property(
                        "textContent", text, timeout=60_000
                    )

                await shows(story.starts[0])
                relay.drop()
                story.gates[0].open()
                await shows(story.starts[1])
                gateway.kill()
                story.gates[1].open()
                await asyncio.to_thread(gateway.start)
                await expect(page.get_by_role("status")).to_have_text("Done.", timeout=60_000)
                await shows(STORY)
    (session,) = (await client.sessions.ListSessions(ListSessionsRequest())).sessions
    assert (session.user, session.last_turn, len(model.seen)) == ("ann", 1, 1)
