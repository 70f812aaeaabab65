"""What the local stack's commands make of a process whose event loop is blocked."""

import asyncio
import subprocess
import sys

import pytest

from retinue.api.sessions.v1.agents_pb2 import FILTER_STAGE_OUTPUT, Filter
from tests.support.journals import define
from tests.support.waiting import until

IMPATIENT = "from retinue.cli.stack import control; control.BLOCKED_SECONDS = 1; import retinue.cli.__main__"


@pytest.mark.slow
@pytest.mark.long
async def test_doctor_and_status_name_a_blocked_process_and_up_restarts_it(stack, client, model, tmp_path):
    await define(client, model, filters=[Filter(stage=FILTER_STAGE_OUTPUT, plugin="blocks_once")])
    model.in_order(str(tmp_path / "blocked"))
    answer = await client.ask("Go.")
    await until((tmp_path / "blocked").exists)
    try:
        said = await asyncio.gather(*(asyncio.to_thread(stack.run, each) for each in ("doctor", "status")))
    finally:
        command = [sys.executable, "-c", IMPATIENT, "up", "--detach"]
        up = await asyncio.to_thread(subprocess.run, command, env=stack.environment, capture_output=True)
    for each in said:
        assert (each.returncode, "event loop is blocked" in each.stdout + each.stderr) == (1, True)
    assert (up.returncode, b"fails its liveness check" in up.stderr) == (0, True)
    assert stack.run("status").returncode == 0
    assert (await answer.result()).status == "completed"
