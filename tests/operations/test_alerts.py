"""The alert rules, evaluated by Prometheus's own tool over made-up series."""

import re
import subprocess
import sys

import pytest
import yaml

from tests.support.servers import program
from tests.support.stack import ROOT

FILE = ROOT / "charts/retinue/files/alerts.yaml"
RULES = {
    rule["alert"]: rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]
}
# A sample a minute, for two hours.
FLAT, RISING = "0x120", "0+10x120"
WELL = {
    "turns_running": FLAT,
    "queue_age_seconds": "5x120",
    "turn_silence_seconds": "200x120",
    "turns_started_total": RISING,
    'turns_ended_total{status="completed"}': RISING,
    'turns_ended_total{status="cancelled"}': RISING,
    'tool_results_total{outcome="error"}': RISING,
    'tool_results_total{outcome="unknown"}': FLAT,
    'rpc_calls_total{code="NOT_FOUND"}': RISING,
    'model_calls_total{model="m",outcome="ok"}': RISING,
    'model_calls_total{model="m",outcome="overflow"}': RISING,
    'model_first_token_seconds_bucket{model="m",le="10"}': RISING,
    'model_first_token_seconds_bucket{model="m",le="60"}': RISING,
    'model_first_token_seconds_bucket{model="m",le="+Inf"}': RISING,
    "recall_degraded_total": FLAT,
    'commits_total{fallback=""}': "0+1x120",
}
ILL = {
    "RetinueSessionsSilent": {"turns_running": "0x10 stale"},
    "RetinueQueueOld": {"queue_age_seconds": "0+60x120"},
    "RetinueTurnsFailing": {'turns_ended_total{status="failed"}': RISING},
    "RetinueTurnStuck": {"turn_silence_seconds": "0+60x120"},
    "RetinueUnknownOutcome": {'tool_results_total{outcome="unknown"}': "0x110 1x10"},
    "RetinueCallsFailing": {'rpc_calls_total{code="UNAVAILABLE"}': RISING},
    "RetinueModelFailing": {'model_calls_total{model="m",outcome="transient"}': RISING},
    "RetinueModelSlow": {'model_first_token_seconds_bucket{model="m",le="10"}': FLAT},
    "RetinueRecallDegraded": {"recall_degraded_total": RISING},
    "RetinueCommitFallbacks": {'commits_total{fallback="timeout"}': RISING},
}


def case(series, firing):
    expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "input_series": [{"series": f"retinue_{name}", "values": each} for name, each in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "2h", "exp_samples": expected}],
    }


@pytest.mark.skipif(sys.platform != "linux", reason="tested with conda-forge's Prometheus for Linux")
def test_each_fault_fires_its_own_alert_and_no_other(tmp_path):
    cases = [case(WELL, []), *(case(WELL | ILL[name], [name]) for name in RULES)]
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(FILE)], "tests": cases}))
    command = [program("prometheus", "promtool"), "test", "rules", tmp_path / "cases.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_runbook_entry():
    entries = re.findall(r"^### (Retinue\w+)$", (ROOT / "docs/telemetry.md").read_text(), re.M)
    assert [(name, rule["annotations"]["runbook"]) for name, rule in RULES.items()] == [
        (each, f"docs/telemetry.md#{each.lower()}") for each in entries
    ]
