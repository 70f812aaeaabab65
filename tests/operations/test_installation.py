"""An installation with single sign-on and plans, and what its operator asks of it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import grpc
import jwt
import pytest
import tomlkit

from retinue.api.common.v1.parts_pb2 import Blob, Usage
from retinue.api.execution.v1.execution_pb2 import ListToolsRequest
from retinue.api.sessions.v1 import tenants_pb2 as tenants
from retinue.api.sessions.v1.schedules_pb2 import SCHEDULE_STATE_ACTIVE, SCHEDULE_STATE_PAUSED
from retinue.api.sessions.v1.sessions_pb2 import PurgeSessionRequest
from retinue.api.sessions.v1.turns_pb2 import CheckQuotaRequest, RecordUsageRequest
from retinue.api.sessions.v1.turns_pb2_grpc import TurnServiceStub
from retinue.clients import AsyncClient
from retinue.core import errors
from retinue.models.scripted import Call, Say
from tests.support import schedules
from tests.support.channels import add, write
from tests.support.issuer import Issuer
from tests.support.journals import next_of, outcome
from tests.support.memories import start_distilling
from tests.support.models import Gate, shell
from tests.support.stack import ROOT, LocalStack
from tests.support.teams import delegate, session_of, team
from tests.support.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.long]


PLANS = {
    "three": {"turns_per_day": 3},
    "tokens": {"tokens_per_day": 1},
    "cost": {"cost_per_day": 0.01},
    "two-at-once": {"concurrent_turns": 2, "features": []},
    "text-only": {"features": ["channels"]},
    "no-graphs": {"disabled": ["graphs"]},
    "no-schedules": {"disabled": ["schedules"]},
}


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(scope="module")
def priced(models):
    return models.new()


@pytest.fixture(scope="module")
def stack(tmp_path_factory, models, issuer, priced):
    home = tmp_path_factory.mktemp("installation")
    config = {"plans": PLANS, "auth": {"oidc": {"issuer": issuer.url, "audience": "retinue"}}}
    config["prices"] = {priced.name: {"input": 2, "output": 10}}
    config["commits"] = {"model_messages": True, "fast_models": {"openai": priced.wire_name}}
    config["commits"] |= {"message_seconds": 20, "wait_seconds": 60}
    (home / "config.toml").write_text(tomlkit.dumps(config))
    with LocalStack(home, models.server.url) as stack:
        yield stack


@pytest.fixture
def retinue(stack, tenant):
    async def run(*arguments, status=0, tenant=tenant, **environment):
        done = await asyncio.to_thread(stack.run, *arguments, tenant=tenant, **environment)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


async def reason_with(http, token):
    response = await http.get("/v1/sessions", headers={"Authorization": f"Bearer {token}"})
    return response.json()["error"]["reason"] if response.is_error else len(response.json()["sessions"])


async def test_an_issuers_token_reaches_its_own_tenant_with_its_own_scopes(client, http, tenant, issuer):
    await client.session()
    good = {"tenant": tenant, "scope": "openid sessions.read"}
    issuer.add_key("unpublished")
    cases = [
        (issuer.token(**good), 1),
        (issuer.token(**good | {"scope": ["sessions.read"], "tenant": "other"}), 0),
        (issuer.token(**good | {"scope": "openid"}), "MISSING_SCOPE"),
        (issuer.token(**good | {"exp": 1}), "TOKEN_EXPIRED"),
        (issuer.token(**good | {"tenant": "a b"}), "INVALID_TENANT"),
        *(
            (issuer.token(**good | wrong), "INVALID_TOKEN")
            for wrong in ({"aud": "x"}, {"iss": "x"}, {"exp": None}, {"tenant": None})
        ),
        (issuer.token(signed_by=issuer.keys.pop("unpublished"), **good), "INVALID_TOKEN"),
        (jwt.encode(good | {"iss": issuer.url}, None, "none", {"kid": "first"}), "INVALID_TOKEN"),
        (jwt.encode(good | {"iss": issuer.url}, "x" * 32, "HS256", {"kid": "first"}), "INVALID_TOKEN"),
    ]
    assert [await reason_with(http, token) for token, _ in cases] == [expected for _, expected in cases]


async def test_an_issuers_token_can_be_revoked(http, tenant, issuer, retinue):
    token = issuer.token(tenant=tenant, scp=["sessions.read"], jti="AT.theirs")
    assert await reason_with(http, token) == 0
    await retinue("token", "revoke", token)
    assert await reason_with(http, token) == "TOKEN_REVOKED"


async def test_a_providers_subject_runs_a_turn_with_a_workspace(stack, issuer, model):
    model.in_order(shell("echo $((6 * 7007)) > file && cat file"), Say("Done."))
    token = issuer.token(tenant="auth0|123abc", scp="sessions.read sessions.write approvals")
    async with AsyncClient(stack.endpoints["grpc"], token) as client:
        result = await (await client.ask("Go.", model=model.name, pre_approved=True)).result()
    assert (result.status, "42042" in str(model.seen[-1].raw)) == ("completed", True)
    assert stack.sql("SELECT count(*) FROM execution.workspaces WHERE tenant = 'auth0|123abc'") == [(1,)]


async def test_no_issuer_can_grant_the_scope_of_retinues_own_roles(stack, tenant, issuer):
    async with AsyncClient(stack.endpoints["grpc"], issuer.token(tenant=tenant, scope="internal")) as client:
        with pytest.raises(errors.PermissionDenied):
            await client.execution.ListTools(ListToolsRequest(workspace="w"))


async def test_a_new_key_is_picked_up_and_unknown_keys_cause_no_flood(http, tenant, issuer):
    claims, before = {"tenant": tenant, "scope": "sessions.read"}, issuer.fetches
    forged = [issuer.token(str(each), issuer.keys["first"], **claims) for each in range(30)]
    assert set(await asyncio.gather(*(reason_with(http, each) for each in forged))) == {"INVALID_TOKEN"}
    assert issuer.fetches - before < 5
    issuer.add_key("second")

    async def accepted():
        return await reason_with(http, issuer.token("second", **claims)) == 0

    await until(accepted)


async def test_a_sign_in_is_kept_in_the_credential_store_renewed_and_forgotten(
    stack, client, tenant, issuer, retinue, tmp_path
):
    await client.session("mine")
    issuer.user, home = {"tenant": tenant, "scope": "sessions.read"}, tmp_path / "home"
    remote = {"RETINUE_ADDRESS": stack.endpoints["grpc"], "RETINUE_HOME": str(home), "PYTHONPATH": str(ROOT)}
    unstored = remote | {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    remote |= {
        "PYTHON_KEYRING_BACKEND": "tests.support.issuer.SharedKeyring",
        "TEST_KEYRING": str(tmp_path / "store"),
    }

    assert "no credential store" in await retinue("login", "--issuer", issuer.url, status=1, **unstored)
    assert "WXYZ" in await retinue("login", "--issuer", issuer.url, **remote)
    assert "mine" in await retinue("sessions", "list", **remote)
    assert " ana " in await retinue("auth", "status", **remote)
    assert (issuer.refresh_token > 2, home.exists()) == (True, False)
    assert await retinue("logout", **remote) == "Signed out.\n"
    assert [each["token"] for each in issuer.revoked] == [str(issuer.refresh_token)]
    assert "retinue login" in await retinue("sessions", "list", status=1, **remote)


async def test_only_an_operator_sets_a_plan_and_only_one_that_exists(client, retinue):
    with pytest.raises(errors.PermissionDenied):
        await client.tenants.UpdateTenantSettings(tenants.UpdateTenantSettingsRequest(settings={"plan": ""}))
    assert "the plans are: three" in await retinue("tenant", "plan", "gold", status=1)


async def test_past_the_days_turns_a_message_is_refused_with_the_reset_time(client, http, retinue):
    await retinue("tenant", "plan", "three")
    sessions = [(await client.session()).id for _ in range(8)]
    asked = (outcome(client, session=each, request_id="first") for each in sessions)
    outcomes = await asyncio.gather(*asked, return_exceptions=True)
    refused = [each for each in outcomes if isinstance(each, errors.ResourceExhausted)]
    answered = next(each for each in outcomes if each not in refused)

    assert (len(refused), 0 < refused[0].retry_after <= 86_400) == (5, True)
    assert f"resets at {(datetime.now(UTC) + timedelta(days=1)).date()}T00:00:00+00:00" in str(refused[0])
    assert await outcome(client, session=answered.session, request_id="first") == answered

    async def erased():
        return (await client.sessions.PurgeSession(PurgeSessionRequest(session=answered.session))).erased

    await until(erased)
    other = next(each for each in sessions if each != answered.session)
    response = await http.post(f"/v1/sessions/{other}/messages", json={"text": "Hello"})
    assert (response.status_code, int(response.headers["retry-after"]) > 0) == (429, True)


async def test_the_days_tokens_end_a_turn_and_refuse_the_next(client, model, retinue):
    await retinue("tenant", "plan", "tokens")
    model.in_order(Call("list_files", {}))
    result = await outcome(client)
    assert (result.status, result.reason, len(model.seen)) == ("limit_reached", "token_quota", 1)
    with pytest.raises(errors.ResourceExhausted, match="its 1 tokens"):
        await outcome(client)


async def test_a_plan_switches_graphs_off_and_features_alone_does_not(client, models, retinue):
    definitions = """
        name: flow
        graph: {nodes: [{name: a, tool: list_files}, {name: end, done: true}], edges: [{from: a, to: end}]}
        ---
        {name: lead, subagents: [flow]}
    """
    lead = (await team(client, models, definitions))["lead"]
    await retinue("tenant", "plan", "two-at-once")
    assert (await outcome(client, session=await session_of(client, "flow"))).status == "completed"

    await retinue("tenant", "plan", "no-graphs")
    with pytest.raises(errors.PermissionDenied, match="does not include graphs"):
        await outcome(client, session=await session_of(client, "flow"))
    lead.in_order(delegate("flow"), "It is off.")
    assert (await outcome(client, session=await session_of(client, "lead"))).text == "It is off."
    assert "does not include graphs" in lead.seen[1].messages[-1].text


async def test_a_schedule_waits_for_a_quota_and_is_paused_by_a_plan_without_schedules(
    stack, client, model, retinue
):
    await retinue("tenant", "plan", "two-at-once")
    model.script = (gate := Gate()).then("Done.")
    busy = [await client.ask("Go.") for _ in range(2)]
    schedule = await schedules.create(client, (await client.session()).id, delay="0s")
    await schedules.until_it_has(client, schedule, state=SCHEDULE_STATE_ACTIVE, reason="too_many_turns")
    gate.open()
    for answer in busy:
        await answer.result()
    schedules.make_due(stack, schedule, overdue=True)
    await schedules.endings(client, schedule.session, 1)

    schedule = await schedules.create(client, cron=schedules.RARELY)
    await retinue("tenant", "plan", "no-schedules")
    with pytest.raises(errors.PermissionDenied, match="does not include schedules"):
        await schedules.create(client, delay="1h")
    schedules.make_due(stack, schedule, overdue=True)
    await schedules.until_it_has(client, schedule, state=SCHEDULE_STATE_PAUSED, reason="feature_not_in_plan")


async def test_a_plan_bounds_turns_at_once_and_features(client, model, retinue):
    await retinue("tenant", "plan", "two-at-once")
    gate = Gate()
    model.in_order(gate.then("Done."))
    asked = await asyncio.gather(*(client.ask("Go.") for _ in range(8)), return_exceptions=True)
    running = [each for each in asked if not isinstance(each, Exception)]
    assert (len(running), sum("2 turns at once" in str(each) for each in asked)) == (2, 6)
    queued = await client.ask("Go.", session=running[0].session)
    gate.open()
    assert {(await each.result()).status for each in [*running, queued]} == {"completed"}
    with pytest.raises(errors.PermissionDenied, match="attachments"):
        await client.ask("Go.", attachments=[Blob(media_type="text/plain", data=b"a")])
    assert (await outcome(client)).status == "completed"


async def test_a_channels_file_becomes_a_note_if_the_plan_has_no_attachments(client, model, retinue):
    await retinue("tenant", "plan", "text-only")
    await add(client, "sam")
    assert (
        await write(client, "sam", "", attachments=[Blob(media_type="text/plain", data=b"plugh")])
    ).accepted
    seen = (await until(lambda: model.seen))[0]
    assert (b"plugh" in seen.raw, b"does not include attachments" in seen.raw) == (False, True)


async def test_usage_adds_up_by_session_model_and_day(client, models, model, retinue):
    other = models.new()
    results = [
        await outcome(client, session=name, model=each.name)
        for name, each in (("a", model), ("a", other), ("b", model))
    ]
    inputs = [each.usage.input_tokens for each in results]

    async def report(group):
        rows = (await client.tenants.GetUsage(tenants.GetUsageRequest(group_by=[group]))).rows
        return {getattr(row, group): (row.turns, row.usage.input_tokens) for row in rows}

    assert await report("session") == {
        results[0].session: (2, sum(inputs[:2])),
        results[2].session: (1, inputs[2]),
    }
    assert await report("model") == {
        "": (3, 0),
        model.name: (0, inputs[0] + inputs[2]),
        other.name: (0, inputs[1]),
    }
    assert (await retinue("tenant", "usage")).split()[6:8] == ["3", str(sum(inputs))]
    assert "not a day" in await retinue("tenant", "usage", "--since", "1/2/26", status=1)


async def used(client, **asked):
    return (await client.tenants.GetUsage(tenants.GetUsageRequest(**asked))).rows[0].usage


async def test_cost_comes_from_prices_and_is_otherwise_unavailable(client, model, priced, retinue):
    priced.in_order(Say("Done.", usage=(1000, 100)))
    asked = json.loads(await retinue("ask", "Go.", "--json", "--session", "a", "--model", priced.name))
    assert asked["usage"]["cost"] == 0.003
    assert (await outcome(client, session="a", model=priced.name)).usage.cost == 0.003
    assert json.loads(await retinue("ask", "Go.", "--json", "--session", "b"))["usage"]["cost"] is None

    assert json.loads(await retinue("sessions", "show", "a"))["usage"]["cost"] == 0.006
    report = (await retinue("tenant", "usage", "--by", "model")).splitlines()[1:]
    assert {line.split()[0]: line.split()[-1] for line in report} == {
        "3": "-",
        priced.name: "0.0060",
        model.name: "unavailable",
    }
    assert not (await used(client)).HasField("cost")
    with pytest.raises(errors.NotFound):
        await used(client, session="c")


async def test_a_commit_message_a_note_and_distilling_all_count(stack, client, priced):
    write = Say(calls=[Call("write_file", {"path": "a.txt", "content": "a"})], usage=(1, 1))
    priced.in_order(write, Say("Done.", usage=(10, 1)), Say("Add a.txt", usage=(100, 1)))
    priced.annotator = lambda seen: Say("It was asked for.", usage=(1000, 1))
    priced.distiller = lambda seen: Say("{}", usage=(10_000, 1))
    text = "Remember that I prefer tabs, and that my name is Ada. Write a.txt."
    result = await (await client.ask(text, model=priced.name, pre_approved=True)).result()
    assert (result.usage.input_tokens, result.usage.cost) == (111, 0.000252)
    await start_distilling(stack, result.session)

    async def all_counted():
        return (await used(client, session=result.session)).input_tokens == 11_111

    await until(all_counted)
    assert (await used(client)).cost == 0.022272


async def test_the_days_cost_ends_a_turn_and_refuses_the_next(client, priced, retinue):
    await retinue("tenant", "plan", "cost")
    priced.in_order(Say(calls=[Call("list_files", {})], usage=(2000, 0)))
    result = await outcome(client, model=priced.name)
    assert (result.status, result.reason, result.usage.cost) == ("limit_reached", "cost_quota", 0.012)
    with pytest.raises(errors.ResourceExhausted, match=r"its cost of 0\.01 "):
        await outcome(client)


async def test_a_call_counts_once_for_its_key_and_with_no_price_as_the_dearest(
    stack, client, tenant, retinue
):
    await retinue("tenant", "plan", "cost")
    token = [("authorization", f"Bearer {stack.token(tenant, ['internal'])}")]
    async with grpc.aio.insecure_channel(stack.endpoints["grpc"]) as channel:
        turns = TurnServiceStub(channel)

        async def record(key, tokens):
            request = RecordUsageRequest(key=key, model="p:unpriced", usage=Usage(input_tokens=tokens))
            await turns.RecordUsage(request, metadata=token)
            return (await turns.CheckQuota(CheckQuotaRequest(), metadata=token)).used_up

        assert await asyncio.gather(*(record("a", 999) for _ in range(4))) == [""] * 4
        assert await record("b", 1) == "cost"
        with pytest.raises(grpc.aio.AioRpcError, match="negative"):
            await record("c", -1000)
    assert await used(client) == Usage(input_tokens=1000)
    with pytest.raises(errors.ResourceExhausted, match="counting 1,000 tokens that have no price"):
        await outcome(client)


@pytest.mark.parametrize("flags", [(), ("--force",)])
async def test_an_operator_finds_a_stuck_turn_of_another_tenant_and_ends_it(
    client, tenant, model, retinue, flags
):
    gate = Gate()
    model.in_order(shell("true"), gate.then("Late."))
    waiting = await client.ask("Go.", interactive=True)
    await next_of(waiting, "approval_asked")
    stuck = await client.ask("Go.")
    await until(gate.reached)

    listed = json.loads(
        await retinue("turns", "list", "--stuck", "--seconds", "0.001", "--json", tenant="operators")
    )
    assert [each["session"] for each in listed if each["tenant"] == tenant] == [stuck.session]
    await retinue("turns", "cancel", stuck.session, "--tenant", tenant, *flags, tenant="operators")
    assert (await stuck.result()).reason == "cancelled"
    gate.open()
    await waiting.cancel()
    assert (await outcome(client, session=stuck.session)).status == "completed"


async def test_the_doctor_passes_a_sound_stack_and_names_what_is_wrong(retinue, tmp_path):
    sound = await retinue("doctor")
    assert (sound.count("ok   "), "Commands run under" in sound, "Polling enforces" in sound) == (
        9,
        True,
        True,
    )
    (tmp_path / "config.toml").write_text('[providers.work]\npreset = "opnai"\n')
    broken = await retinue("doctor", status=1, RETINUE_HOME=str(tmp_path), OPENAI_API_KEY="wrong")
    assert all(each in broken for each in ("preset must be one of", "did not accept", "run `retinue up"))
    assert all("`retinue providers check openai:default`" in each for each in (sound, broken))
