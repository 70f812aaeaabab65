"""A live evaluation against a real server, whose model is too small to do the work."""

import json
import subprocess

import pytest

from tests.support.stack import LocalStack

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(1200)]


def test_live_mode_reports_the_servers_counts_and_the_checks_that_failed(llama, tmp_path):
    stack = LocalStack(
        tmp_path, llama.url, RETINUE_MODEL="openai:small", RETINUE_LIMITS__SILENCE_SECONDS="600"
    )
    command, variables = stack.command(
        "eval", "question", "rename", "--live", "--rounds", "2", "--arm", "all", "--json"
    )
    done = subprocess.run(command, env=variables, capture_output=True, text=True)

    assert done.returncode == 1, done.stderr
    report = json.loads(done.stdout)
    assert [run["passed"] for run in report["runs"] if run["workload"] == "rename"] == [False] * 4
    assert all(run["figures"]["input"] > 500 and run["ending"] == "answered" for run in report["runs"])
    figures = report["arms"]["all"]["figures"]
    low, high = figures["input"]["interval"]
    assert low < figures["input"]["mean_difference"] < high
    assert figures["uncached"]["total"] < figures["input"]["total"]
    assert figures["cost"] is None
