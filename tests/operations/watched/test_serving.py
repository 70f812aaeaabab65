"""Whom an installation serves, and when: mutual TLS, the rate limit and readiness."""

import asyncio
import signal
import ssl

import grpc
import httpx2
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from retinue.api.sessions.v1.sessions_pb2 import ListSessionsRequest
from retinue.api.sessions.v1.sessions_pb2_grpc import SessionServiceStub
from tests.support.journals import define
from tests.support.models import Gate
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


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
