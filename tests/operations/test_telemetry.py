"""An installation that is watched: traces, metrics, logs and probes, under mutual TLS and a rate limit."""

import asyncio
import json
import re
import secrets
import signal
import ssl
import sys
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import grpc
import httpx2
import pytest
import tomlkit
import yaml
from grpc_health.v1 import health_pb2, health_pb2_grpc
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, Worker

from retinue.api.common.v1.parts_pb2 import STOP_REASON_FINISHED, Usage
from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.api.sessions.v1.sessions_pb2_grpc import SessionServiceStub
from retinue.core.ids import own_workspace
from retinue.core.records import text_part
from retinue.core.workflows import REEMBED
from retinue.models.model import Message, Reply, Request
from retinue.models.observed import ObservedModel
from retinue.models.scripted import Call, Refuse, Say
from retinue.runtime import settings, traces
from retinue.runtime.telemetry.spans import Spans
from retinue.runtime.temporal import CONVERTER
from retinue.runtime.workflow_traces import Tracing
from retinue.worker.workflows.registry import RUNNER, WORKFLOWS
from tests.support.certificates import Authority
from tests.support.collector import Collector, attributes
from tests.support.commits import noted_commits
from tests.support.histories import history_of
from tests.support.journals import define, outcome
from tests.support.models import KEY, Gate, shell
from tests.support.samples import prose
from tests.support.servers import free_ports, program, running
from tests.support.stack import ROOT, LocalStack
from tests.support.waiting import until

SECRET = "xyzzy"
BURST = 150
FILES = ROOT / "charts/retinue/files"
RULES = [
    rule for group in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"] for rule in group["rules"]
]
QUERIES = [
    target["expr"]
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]
    for target in panel["targets"]
]


class Watched(LocalStack):
    def client(self, *arguments, **options):
        return super().client(*arguments, tls=self.tls, **options)


@pytest.fixture(scope="module")
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, collector):
    home, authority = tmp_path_factory.mktemp("watched"), Authority(tmp_path_factory.mktemp("tls"))
    own, (health, metrics) = authority.issue("retinue"), (f"127.0.0.1:{port}" for port in free_ports(2))
    config = {
        "server": {"health_listen": health, "calls_per_second": 5, "call_burst": BURST, "drain_seconds": 30},
        "prices": {"openai:default": {"input": 1, "output": 2}},
        "telemetry": {"otlp_endpoint": collector.url, "metrics_listen": metrics},
        "tls": {name: str(getattr(own, name)) for name in ("authority", "certificate", "key")}
        | {"mutual": True},
    }
    (home / "config.toml").write_text(tomlkit.dumps(config))
    stack = Watched(
        home, models.server.url, OTEL_BSP_SCHEDULE_DELAY="100", OTEL_METRIC_EXPORT_INTERVAL="1000"
    )
    stack.tls, stack.health, stack.metrics = authority.issue("tester"), health, metrics
    with stack:
        yield stack


@pytest.fixture
async def http(stack, tenant):
    context = ssl.create_default_context(cafile=stack.tls.authority)
    context.load_cert_chain(stack.tls.certificate, stack.tls.key)
    headers = {"Authorization": f"Bearer {stack.token(tenant)}"}
    async with httpx2.AsyncClient(
        base_url=stack.endpoints["http"], headers=headers, verify=context, timeout=100
    ) as client:
        yield client


@contextmanager
def traced():
    """As a caller's own program would."""
    with TracerProvider(shutdown_on_exit=False).get_tracer("caller").start_as_current_span("caller") as span:
        context = span.get_span_context()
        yield SimpleNamespace(trace=f"{context.trace_id:032x}", span=f"{context.span_id:016x}")


async def lineages(collector, caller, *wanted):
    """The names from the caller down to each span, once `wanted` have come with all their ancestors."""

    def complete():
        known, found = {span.span_id.hex(): span for span in collector.spans(caller.trace)}, set()
        for at in known:
            names = ()
            while at in known:
                names, at = (known[at].name.rpartition("/")[2], *names), known[at].parent_span_id.hex()
            if at == caller.span:
                found.add(names)
        return {names[-1] for names in found} >= set(wanted) and found

    return await until(complete)


async def replay(history, *interceptors):
    replayer = Replayer(
        workflows=WORKFLOWS, workflow_runner=RUNNER, data_converter=CONVERTER, interceptors=interceptors
    )
    await replayer.replay_workflow(history)


@pytest.fixture
def own_spans(monkeypatch):
    """Turns tracing on in this process."""
    kept = InMemorySpanExporter()
    config = settings.Telemetry(capture_content=True)
    monkeypatch.setattr(traces, "spans", Spans(config, Resource({}), SimpleSpanProcessor(kept)))
    return kept.get_finished_spans


async def test_one_trace_runs_from_the_caller_to_sql_and_the_model_and_holds_no_text(
    stack, collector, client, model
):
    await define(client, model, instructions=SECRET)
    calls = [
        Call(SECRET, SECRET, id=SECRET),
        Call("read_file", {"path": SECRET}),
        shell(f"sleep 1; echo {SECRET} > {SECRET}"),
    ]
    model.in_order(Refuse(500, {"error": {"message": SECRET}}), Say(SECRET, calls, SECRET), SECRET)
    with traced() as caller:
        answer = await client.ask(f"I like {SECRET}", session=SECRET, pre_approved=True)
        result = await answer.result()
    chat, turn = f"chat {model.wire_name}", ("SubmitMessage", "start-turn", "invoke_agent assistant")
    found = await lineages(collector, caller, "write-note", "RememberTurn")
    assert found >= {
        ("SubmitMessage", "INSERT"),
        (*turn, "call-model", chat),
        (*turn, "call-model", "Recall", "SELECT"),
        (*turn, "execute_tool shell", "RunCall"),
        (*turn, "execute_tool shell", "AppendRecords"),
        (*turn, "end-turn", "EndTurn", "DELETE"),
    }
    # In the turn's own workflow or, if that was slow, in its child.
    assert found & {(*turn, *child, "keep-turn", "RememberTurn") for child in ((), ("remember",))}
    spans = sorted(collector.spans(caller.trace), key=lambda span: span.start_time_unix_nano)
    refused, *replies = [attributes(span) for span in spans if span.name == chat][:3]
    assert (refused["error.type"], refused["gen_ai.provider.name"]) == ("server_error", "openai")
    assert sum(each["gen_ai.usage.input_tokens"] for each in replies) == result.usage.input_tokens
    (agent,) = (attributes(span) for span in spans if span.name == turn[-1])
    assert agent["gen_ai.conversation.id"] == answer.session
    assert json.loads(agent["temporal.result"]) == {"status": "completed", "reason": "answered"}
    # The call outlasts its try as a local activity, and an ordinary one attaches to it.
    tries = [attributes(span) for span in spans if span.name == "execute_tool shell"]
    assert [(each["temporal.local"], json.loads(each["temporal.result"])["running"]) for each in tries] == [
        (True, True),
        (False, False),
    ]
    *_, read = (attributes(span) for span in spans if span.name == "execute_tool read_file")
    assert read["error.type"] == "not_found"
    # Statements that are sent straight to the driver have their spans too.
    assert any("INSERT INTO sessions.records" in attributes(span).get("db.query.text", "") for span in spans)
    (commit,) = await noted_commits(client, own_workspace(answer.session))
    assert json.loads(commit.note)["traceId"] == caller.trace
    assert [each for each in (SECRET, KEY) if each.encode() in collector.everything()] == []
    await replay(await history_of(stack, f"turn/{answer.session}/1"))


async def test_a_queued_message_keeps_the_trace_of_its_http_request(collector, client, http, model):
    gate, caller = Gate(), SimpleNamespace(trace=secrets.token_hex(16), span=secrets.token_hex(8))
    model.in_order(gate.then("First."), "Second.")
    first = await client.ask("Go.", session=SECRET)
    await until(gate.reached)
    header = {"traceparent": f"00-{caller.trace}-{caller.span}-01"}
    sent = await http.post(f"/v1/sessions/{SECRET}/messages", json={"text": SECRET}, headers=header)
    assert sent.is_success, sent.text
    gate.open()
    route = "messages", "SubmitMessage", "start-turn", "invoke_agent assistant"
    assert (*route, "call-model", f"chat {model.wire_name}") in await lineages(collector, caller, "end-turn")
    workflows = {attributes(span).get("temporal.workflow.id") for span in collector.spans(caller.trace)}
    assert {each for each in workflows if each and each.startswith("turn/")} == {f"turn/{first.session}/2"}
    assert SECRET.encode() not in collector.everything()
    assert (await http.get("/v1/sessions", headers={"traceparent": "00-nonsense"})).is_success


async def test_a_failed_turn_has_its_reason_on_its_span_and_its_trace_in_the_log(
    stack, collector, client, model, tenant
):
    model.in_order(Refuse(401, {"error": {"message": SECRET}}))
    with traced() as caller:
        result = await outcome(client)
    await lineages(collector, caller, "invoke_agent assistant")
    (span,) = (each for each in collector.spans(caller.trace) if each.name == "invoke_agent assistant")
    assert (span.status.code, span.status.message) == (span.status.STATUS_CODE_ERROR, result.reason)
    lines = (stack.home.logs / "retinue.log").read_text().splitlines()
    logged = [json.loads(line) for line in lines if caller.trace in line]
    assert [(each["trace_id"], each["level"], each["message"]) for each in logged] == [
        (caller.trace, "WARNING", f"turn/{result.session}/1 of {tenant} failed: invalid_api_key")
    ]


async def test_a_worker_that_does_not_trace_hands_the_trace_on(stack):
    temporal, name = await stack.temporal(), secrets.token_hex(8)
    with traced() as caller:
        handle = await temporal.start_workflow(REEMBED, "model", id=name, task_queue=name)

    async def scheduled():
        events = (await handle.fetch_history()).events
        return [
            each.activity_task_scheduled_event_attributes
            for each in events
            if each.HasField("activity_task_scheduled_event_attributes")
        ]

    async with Worker(temporal, task_queue=name, workflows=WORKFLOWS, workflow_runner=RUNNER):
        (activity,) = await until(scheduled)
    await handle.terminate()
    assert activity.header.fields["traceparent"].data.decode().split("-")[1] == caller.trace


async def test_histories_from_before_tracing_replay_with_it_and_report_nothing(own_spans):
    for path in (ROOT / "tests/e2e/histories").glob("*.json"):
        await replay(WorkflowHistory.from_json(path.stem, path.read_text()), Tracing())
    assert not own_spans()


async def test_content_is_on_spans_when_it_is_asked_for_and_is_bounded(own_spans):
    async def call(request, on_delta):
        return Reply([text_part("Hello.")], Usage(), STOP_REASON_FINISHED)

    messages = [Message("user", [text_part(f"{each} " + "x" * 9000)]) for each in range(100)]
    model = ObservedModel(SimpleNamespace(name="openai:m", preset="openai", call=call))
    await model.call(Request("Be brief.", messages), print)
    (span,) = own_spans()
    sent, said = (span.attributes[f"gen_ai.{way}.messages"] for way in ("input", "output"))
    assert json.loads(said) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Hello."}], "finish_reason": "stop"}
    ]
    assert [each["parts"][0]["content"].split()[0] for each in json.loads(sent)] == [
        str(each) for each in range(80, 100)
    ]
    assert len(sent) < 25_000


async def scrape(stack):
    async with httpx2.AsyncClient() as plain:
        text = (await plain.get(f"http://{stack.metrics}/metrics")).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total(samples, name, **labels):
    return sum(
        each.value
        for each in samples
        if each.name == f"retinue_{name}" and labels.items() <= each.labels.items()
    )


@pytest.fixture
async def busy(stack, client, http, model):
    """The metrics before, and in the middle of, a little of everything."""
    await define(client, model, limits=Limits(input_tokens=8000))
    before, gate = await scrape(stack), Gate()
    model.in_order(Say("Writing.", [shell("touch a")]), "Done.")
    first = await outcome(client, session="s", pre_approved=True)
    await outcome(client, model="openai:default")
    await outcome(client, prose(50_000), session="s")
    model.in_order(gate.then("Done."))
    answers = [await client.ask("Go.", session="held") for _ in range(3)]
    await http.get("/v1/sessions")

    async def surveyed():
        samples = await scrape(stack)
        return total(samples, "messages_queued") == 2 and total(samples, "turn_silence_seconds") and samples

    yield before, await until(surveyed), first
    gate.open()
    await answers[-1].result()


async def test_every_metric_that_the_dashboard_and_alerts_use_is_emitted(collector, busy, model, tenant):
    before, samples, first = busy
    assert total(samples, "turns_running") == 1
    for name, rise in [
        ("turns_started_total", 4),
        ("turns_ended_total", 3),
        ("turn_duration_seconds_count", 3),
        ("commits_total", 1),
    ]:
        assert total(samples, name) - total(before, name) == rise, name
    assert (
        total(samples, "model_tokens_total", model=model.name, kind="input") >= first.usage.input_tokens > 0
    )
    for query in [*QUERIES, *(rule["expr"] for rule in RULES)]:
        names = set(re.findall(r"retinue_\w+", query))
        assert names <= {each.name for each in samples}, query
        labels = re.findall(r'(\w+)[=!]~?=?"', query) + re.findall(
            r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))
        )
        assert set(labels) - {"namespace"} <= {
            label for each in samples if each.name in names for label in each.labels
        }, query
    assert not [each for each in samples if tenant in str(each.labels) or "ses_" in str(each.labels)]
    await until(lambda: "retinue.turns.ended" in collector.metric_names())


@pytest.mark.skipif(sys.platform != "linux", reason="tested with conda-forge's Prometheus for Linux")
async def test_prometheus_loads_the_alerts_and_has_data_for_every_panel(stack, busy, tmp_path):
    scraping = {
        "job_name": "retinue",
        "scrape_interval": "300ms",
        "static_configs": [{"targets": [stack.metrics]}],
    }
    config = {"rule_files": [str(FILES / "alerts.yaml")], "scrape_configs": [scraping]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"
    command = [
        await asyncio.to_thread(program, "prometheus", "prometheus"),
        f"--web.listen-address={address}",
    ]

    async def ask(path, **query):
        with suppress(httpx2.TransportError):
            response = await prometheus.get(path, params=query)
            assert response.status_code in (200, 503), response.text
            return response.is_success and response.json()["data"]

    async def has_data(query):
        found = await ask("query", query=query.replace("$__rate_interval", "1m").replace("$namespace", ".*"))
        return found and found["result"]

    with running(command, tmp_path / "log", cwd=tmp_path):
        async with httpx2.AsyncClient(base_url=f"http://{address}/api/v1") as prometheus:
            for query in QUERIES:
                await until(partial(has_data, query))
            assert sum(len(each["rules"]) for each in (await ask("rules"))["groups"]) == len(RULES)


async def test_the_command_line_and_the_gateway_keep_to_mutual_tls(stack, http):
    remote = {"RETINUE_ADDRESS": stack.endpoints["grpc"], "RETINUE_TOKEN": stack.token("t")}
    files = {
        f"RETINUE_TLS__{name.upper()}": str(getattr(stack.tls, name))
        for name in ("authority", "certificate", "key")
    }
    for environment in ({}, remote | files):
        done = await asyncio.to_thread(stack.run, "sessions", "list", **environment)
        assert done.returncode == 0, done.stderr
    async with httpx2.AsyncClient(verify=ssl.create_default_context(cafile=stack.tls.authority)) as nameless:
        with pytest.raises((httpx2.TransportError, ssl.SSLError)):
            await nameless.get(f"{stack.endpoints['http']}/openapi.json")


async def test_past_the_rate_limit_http_says_when_to_come_back(stack, http):
    async def refusal():
        response = await http.get("/v1/sessions")
        return not response.is_success and response

    response = await until(refusal)
    assert (response.status_code, response.json()["error"]["reason"], response.headers["Retry-After"]) == (
        429,
        "RATE_LIMITED",
        "1",
    )
    assert (
        await http.get("/v1/sessions", headers={"Authorization": f"Bearer {stack.token('calm')}"})
    ).is_success


async def test_readiness_follows_the_schema_the_database_and_a_shutdown_while_liveness_does_not(
    stack, tenant, model
):
    async def becomes(ready):
        async def holds():
            asked = (health.Check(health_pb2.HealthCheckRequest(service=name)) for name in ("", "ready"))
            return [each.status == each.SERVING for each in await asyncio.gather(*asked)] == [True, ready]

        await until(holds)

    async with grpc.aio.insecure_channel(stack.health) as channel, stack.client(tenant) as client:
        health, gate = health_pb2_grpc.HealthStub(channel), Gate()
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            await SessionServiceStub(channel).ListSessions(ListSessionsRequest())
        await becomes(True)
        ((current,),) = stack.sql("SELECT version_num FROM sessions.alembic_version")
        for revision, ready in [(current[:-4] + "0001", False), ("of_a_later_release", True)]:
            stack.sql("UPDATE sessions.alembic_version SET version_num = %s", revision)
            await becomes(ready)
        stack.kill("postgres", signal.SIGINT)
        await becomes(False)
        await asyncio.to_thread(stack.up)
        await becomes(True)
        await define(client, model)
        model.in_order(gate.then("Done."))
        await client.ask("Go.")
        await until(gate.reached)
        stack.kill("retinue", signal.SIGTERM)
        await becomes(False)
        gate.open()
