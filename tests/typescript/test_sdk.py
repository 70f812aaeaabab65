"""The TypeScript SDK, installed from its tarball and run by Node."""

import asyncio
import json
import random
import re
from contextlib import asynccontextmanager

import pytest
from google.protobuf.json_format import MessageToDict

from retinue.api.sessions.v1.journal_pb2 import Delta
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest, WatchEventsResponse
from retinue.clients.narration import Narration
from retinue.gateway.connect.methods import public_methods
from retinue.models.scripted import Call, Refuse, Say
from tests.support.journals import all_of, define
from tests.support.knowledge import settled
from tests.support.models import Gate, shell
from tests.support.node import node_environment
from tests.support.relay import Relay
from tests.support.stack import ROOT
from tests.support.typescript import SDK, STORY, HeldStory
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

PRELUDE = """
import assert from "node:assert/strict";
import { once } from "node:events";
import * as retinue from "@retinue/client";
const options = { url: process.env.RETINUE_URL, token: process.env.RETINUE_TOKEN };
const client = new retinue.Client(options);
const say = (value) => console.log(JSON.stringify(value));
const failure = (promise) => promise.then(() => "none", (error) => [error.name, error.reason]);
"""


class Program:
    def __init__(self, process):
        self._process = process

    async def next(self):
        """The next value that it says."""
        line = await asyncio.wait_for(self._process.stdout.readline(), 60)
        assert line, (await self._process.stderr.read()).decode()
        return json.loads(line)

    async def text(self, length):
        text = ""
        while len(text) < length:
            text += await self.next()
        return text

    def go_on(self):
        self._process.stdin.write(b"\n")
        self._process.stdin.close()


@pytest.fixture
def node(project, stack, tenant, client):
    """Runs a program, which must then end by itself: no connection or timer may keep Node alive."""

    @asynccontextmanager
    async def node(script, url=stack.endpoints["http"], token=None, **variables):
        variables |= {"RETINUE_URL": url, "RETINUE_TOKEN": token or stack.token(tenant)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        command = "node", "--input-type=module", "-e", PRELUDE + script
        process = await asyncio.create_subprocess_exec(
            *command, cwd=project, env=node_environment(**variables), **pipes
        )
        try:
            yield Program(process)
            left, errors = await asyncio.wait_for(process.communicate(), 15)
            assert (process.returncode, left.decode(), errors.decode()) == (0, "", "")
        finally:
            if process.returncode is None:
                process.kill()

    return node


@pytest.fixture
async def relay(stack):
    async with Relay(stack.endpoints["http"]) as relay:
        yield relay


def test_the_lock_file_names_no_address():
    assert "://" not in (ROOT / SDK / "package-lock.json").read_text()


async def test_every_public_rpc_has_a_method(node):
    script = "say(Object.values(client).flatMap(Object.keys).map((name) => name.toLowerCase()))"
    async with node(script) as program:
        assert {each.name.lower() for each in public_methods()} - set(await program.next()) == set()


async def test_a_user_rates_a_turn_whose_result_names_the_revision(node, stack, tenant):
    script = """
        const { session, turn, agent, revision } = await (await client.ask("Go.")).result();
        const given = await client.feedback(session, { turn, score: 0, comment: "No." });
        say([agent, revision, given.score, given.comment, (await client.feedback(session)) ?? "removed"]);
    """
    async with node(script, token=stack.user_token(tenant, "ann")) as program:
        assert await program.next() == ["assistant", 1, 0, "No.", "removed"]


async def test_the_text_is_whole_after_a_drop_a_silence_and_a_restart(node, gateway, stack, tenant, model):
    story = HeldStory(model, 3)
    script = """
        const watchful = new retinue.Client({ ...options, silenceSeconds: 0.5, patienceSeconds: 120 });
        const answer = await watchful.ask("Tell it.");
        const result = answer.result();
        for await (const text of answer) say(text);
        say((await result).text);
    """
    async with (
        Relay(gateway.url) as relay,
        node(script, relay.url, stack.user_token(tenant, "ann")) as program,
    ):
        text, faults = "", (relay.drop, relay.silence, gateway.restart)
        for start, gate, fault in zip(story.starts, story.gates, faults, strict=True):
            text += await program.text(len(start) - len(text))
            assert text == start
            if fault == gateway.restart:
                await asyncio.to_thread(fault)
            else:
                fault()
            gate.open()
        assert text + await program.text(len(STORY) - len(text)) == STORY == await program.next()
    assert len(model.seen) == 1


async def test_an_answer_goes_on_after_an_outage_that_outlasts_the_patience(node, relay, model):
    story = HeldStory(model, 1)
    script = """
        const answer = await new retinue.Client({ ...options, patienceSeconds: 0.2 }).ask("Tell it.");
        const read = async () => { for await (const text of answer) say(text); };
        say(await failure(read()));
        await once(process.stdin, "data");
        await read();
    """
    async with node(script, relay.url) as program:
        start = await program.text(len(story.starts[0]))
        relay.is_down = True
        relay.drop()
        assert await program.next() == ["Unavailable", "UNREACHABLE"]
        relay.is_down = False
        program.go_on()
        story.gates[0].open()
        assert start + await program.text(len(STORY) - len(start)) == STORY


async def test_lost_responses_make_no_second_session_turn_or_tool_run(node, relay, client, model):
    model.each_turn(Call("pay", {}), Call("broken", {}), "Paid.")
    relay.lose_response_to = [b"/CreateSession", b"/v1/content", b"/SubmitMessage", b"/SubmitToolResult"]
    script = """
        let runs = 0;
        const tools = [
          { name: "pay", description: "Pays.", run: () => ({ runs: ++runs, cents: 5n }) },
          { name: "broken", description: "Fails.", run() { throw new RangeError("too far"); } },
        ];
        const attachments = [{ name: "bill.txt", mediaType: "text/plain", data: "Five cents." }];
        const answer = await client.ask("Pay \\ud800.", { tools, attachments });
        const results = await Promise.all([answer.result(), answer.result()]);
        say([runs, ...results.map((each) => each.text)]);
    """
    async with node(script, relay.url) as program:
        assert await program.next() == [1, "Paid.", "Paid."]
    assert relay.lose_response_to == []
    (session,) = (await client.sessions.ListSessions(ListSessionsRequest())).sessions
    assert session.last_turn == 1
    assert model.results[0] == '{"runs":1,"cents":"5"}'
    assert "RangeError: too far" in model.results[1]
    assert all(text in model.seen[0].messages[-1].text for text in ("Pay \ufffd.", "Five cents."))


async def test_a_repeated_ask_gives_the_same_turn_and_runs_no_tool_again(node, model):
    model.each_turn(Say("One moment.", calls=[Call("pay", {})]), "Paid.")
    script = """
        let runs = 0;
        const tools = [{ name: "pay", description: "Pays.", run: () => ++runs }];
        for (const each of [client, new retinue.Client(options)]) {
          const answer = await each.ask("Pay.", { requestId: "r1", tools });
          let text = "";
          for await (const piece of answer) text += piece;
          say([answer.session, answer.turn, text, runs]);
        }
    """
    async with node(script) as program:
        first = await program.next()
        assert (first[1:], await program.next()) == ([1, "One moment.\n\nPaid.", 1], first)


async def test_approvals_and_questions_are_answered_and_a_failed_callback_is_asked_again(node, model):
    question = Call("ask_user", {"question": "Which?", "choices": ["red", "blue"]})
    model.each_turn(shell("true"), Call("write_file", {"path": "a", "content": "a"}), question, "Done.")
    script = """
        let questions = 0;
        const answer = await client.ask("Go.", {
          onApproval: ({ call }) => call.name !== "shell" || { approved: false, reason: "Not today." },
          async onQuestion({ choices }) { if (!questions++) throw new SyntaxError(); return choices[1]; },
        });
        await assert.rejects(answer.result(), SyntaxError);
        const { workspace } = await client.session((await answer.result()).session);
        say(new TextDecoder().decode(await client.files.read(workspace, "a")));
    """
    async with node(script) as program:
        assert await program.next() == "a"
    assert "Not today." in model.results[0]
    assert "blue" in model.results[2]


async def test_a_signal_stops_the_reader_and_only_cancel_stops_the_turn(node, client, model):
    gate = Gate()
    model.in_order(gate.then("Late."), "Next.")
    script = """
        const stop = new AbortController();
        const first = await client.ask("Go.", { session: "s", signal: stop.signal });
        const reading = first.result();
        await once(process.stdin, "data");
        stop.abort(new EvalError());
        await assert.rejects(reading, EvalError);
        say(await failure(client.ask("No.", { session: "s", whenBusy: "reject" })));
        const queued = await client.ask("Then.", { session: "s" });
        const before = [queued.turn, await queued.cancel(), await first.cancel()];
        say([...before, (await queued.result()).text, queued.turn]);
    """
    async with node(script) as program:
        await until(gate.reached)
        program.go_on()
        assert (await program.next())[0] == "FailedPrecondition"
        assert await program.next() == [0, False, True, "Next.", 2]
    gate.open()
    assert [each.reason for each in await all_of(client, "s", "turn_ended")] == ["cancelled", "answered"]


async def test_a_failed_turn_throws_and_can_be_resumed(node, model):
    model.in_order(Refuse(401, {"error": {"message": "No."}}), "Better.")
    script = """
        const answer = await client.ask("Go.");
        try { for await (const _ of answer); } catch (error) { say([error.name, error.result.status]); }
        say((await (await client.resume(answer.session)).result()).text);
    """
    async with node(script) as program:
        assert [await program.next(), await program.next()] == [["TurnIncomplete", "failed"], "Better."]


async def test_a_streamed_upload_is_cited_in_the_result(node, client, model):
    def citing(seen):
        return "Thirty days. " + re.search(r'marker="(\S+)"', seen.messages[-1].text)[1]

    await define(client, model, "desk", collections={"names": ["help"]}, tools={"names": []})
    model.each_turn(Call("knowledge_search", {"query": "kettle"}), citing)
    script = """
        async function* pieces() {
          yield { collection: "help", name: "returns.md" };
          for (const text of ["# Returns\\n\\n", "A kettle can go back."]) yield { chunk: Buffer.from(text) };
        }
        await client.knowledge.putDocument(pieces());
        say("stored");
        await once(process.stdin, "data");
        const { citations } = await (await client.ask("Returns?", { agent: "desk" })).result();
        say(citations.map(({ document, heading }) => [document, heading]));
    """
    async with node(script) as program:
        await program.next()
        await settled(client, "returns.md")
        program.go_on()
        assert await program.next() == [["returns.md", "Returns"]]


async def test_errors_are_typed_and_have_retinues_reason(node, stack, tenant):
    script = """
        const user = new retinue.Client({ ...options, token: async () => process.env.USER_TOKEN + "\\n" });
        const { workspace: { id } } = await client.workspaces.createWorkspace({});
        await client.files.write(id, "a b/c?#%.txt", "odd");
        assert.equal(Buffer.from(await client.files.read(id, "a b/c?#%.txt")).toString(), "odd");
        await client.session("mine");
        // A stream that fails at once must leave no timer behind.
        for (let count = 0; count < 30; count++) await failure(client.watch("missing").next());
        assert.throws(() => new retinue.Client({ ...options, url: "localhost:1" }), retinue.InvalidArgument);
        say(await Promise.all([
          client.watch("missing").next(),
          client.session("mine", { private: true }),
          client.ask("Go.", { whenBusy: "later" }),
          user.ask("Go.", { model: "openai:other" }),
          new retinue.Client({ ...options, token: "wrong" }).files.upload("a", "b"),
          new retinue.Client({ ...options, token: undefined }).ask("Go."),
        ].map(failure)));
    """
    async with node(script, USER_TOKEN=stack.user_token(tenant, "ann")) as program:
        assert await program.next() == [
            ["NotFound", "SESSION_NOT_FOUND"],
            ["FailedPrecondition", "SESSION_DIFFERS"],
            ["InvalidArgument", "INVALID_ARGUMENT"],
            ["PermissionDenied", "NOT_FOR_USERS"],
            ["Unauthenticated", "INVALID_TOKEN"],
            ["Unauthenticated", "NO_TOKEN"],
        ]


async def test_retried_model_calls_are_narrated_as_in_python(node, project):
    chance, cases = random.Random(1), []
    for _ in range(300):
        events = []
        for step in (1, 2):
            for attempt in range(1, chance.randint(2, 4)):
                text = "".join(chance.choices("a🦊🦋", k=chance.randint(0, 4)))
                for start in chance.choices(range(3), k=3):
                    delta = Delta(step=step, attempt=attempt, offset=start, text=text[start : start + 2])
                    events.append(WatchEventsResponse(delta=delta))
            parts = [{"text": {"value": text[chance.randint(0, 1) :]}}, {"tool_call": {"name": "look"}}]
            reply = {"attempt": attempt, "parts": parts}
            events.append(WatchEventsResponse(record={"step": step, "assistant_message": reply}))
        cases.append(events)
    (project / "cases.json").write_text(json.dumps([list(map(MessageToDict, each)) for each in cases]))
    script = """
        import { readFileSync } from "node:fs";
        import { fromJson } from "@bufbuild/protobuf";
        import { WatchEventsResponseSchema } from "@retinue/client/api/sessions/v1/sessions_pb";
        import { Narration } from "./node_modules/@retinue/client/dist/narration.js";
        for (const events of JSON.parse(readFileSync("cases.json"))) {
          const narration = new Narration();
          say(events.map((each) => narration.feed(fromJson(WatchEventsResponseSchema, each).event)));
        }
    """
    async with node(script) as program:
        for events in cases:
            narration = Narration()
            expected = [narration.feed(getattr(each, each.WhichOneof("event"))) for each in events]
            assert await program.next() == expected
