"""The metrics that the dashboard and the alerts use."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from functools import partial

import httpx2
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.models.scripted import Refuse, Say
from tests.support.journals import define, outcome
from tests.support.models import Gate, shell
from tests.support.samples import prose
from tests.support.servers import free_ports, program, running
from tests.support.stack import ROOT
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


FILES = ROOT / "charts/retinue/files"
RULES = [
    rule for group in yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"] for rule in group["rules"]
]
QUERIES = [
    target["expr"]
    for panel in json.loads((FILES / "dashboard.json").read_text())["panels"]
    for target in panel["targets"]
]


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
    model.in_order(Refuse(401, {"error": {"message": "No."}}))
    await outcome(client)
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
        ("turns_started_total", 5),
        ("turns_ended_total", 4),
        ("turn_duration_seconds_count", 4),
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
