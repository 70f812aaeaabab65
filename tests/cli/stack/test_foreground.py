import json
import signal
import subprocess

import psutil
import pytest

from tests.support.stack import LocalStack
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_up_in_the_foreground_runs_beside_another_stack_restarts_what_dies_and_stops_it_all(
    stack, models, tmp_path
):
    second = LocalStack(tmp_path / "a home with spaces", models.server.url)

    def pids():
        return {
            name: each["pid"]
            for name, each in json.loads(second.run("status", "--json").stdout)["processes"].items()
        }

    command, environment = second.command("up")
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as foreground:
        try:
            assert any("Ctrl-C" in line for line in foreground.stderr)
            before = pids()
            second.kill("retinue")
            eventually(lambda: pids().get("worker") not in (None, before["worker"]))
            eventually(lambda: second.run("ask", "Hi").stdout == "Done.\n")
            assert json.loads(second.home.endpoints.read_text())["grpc"] != stack.endpoints["grpc"]
            running = pids()
            foreground.send_signal(signal.SIGINT)
            assert foreground.wait() == 0
            assert not any(map(psutil.pid_exists, running.values()))
        finally:
            foreground.kill()
            second.run("down")
