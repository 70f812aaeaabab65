"""What the model is shown, and how anyone can see it."""

import base64
import json
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from retinue.api.common.v1.parts_pb2 import Blob
from retinue.api.sessions.v1.agents_pb2 import ContextSettings, Limits, ToolNames
from retinue.api.sessions.v1.manifests_pb2 import GetManifestRequest
from retinue.api.sessions.v1.sessions_pb2 import AddKnowledgeRequest, KnowledgeInput
from retinue.api.sessions.v1.tenants_pb2 import TenantSettings, UpdateTenantSettingsRequest
from retinue.models.scripted import Call, Say
from tests.support.journals import define, journal, outcome, session_in_workspace
from tests.support.models import shell
from tests.support.samples import png, prose

both_dialects = pytest.mark.parametrize("model", ["openai", "anthropic"], indirect=True)


@both_dialects
async def test_each_request_of_a_turn_extends_the_one_before_and_no_block_is_journaled(client, model):
    session, workspace = await session_in_workspace(client)
    Path(workspace.path, "<b>&").mkdir()
    model.each_turn(Call("list_files", {}), shell("touch new"), shell("true"), "Done.")
    await outcome(client, "Go.", session=session, pre_approved=True)

    for earlier, later in zip(model.seen, model.seen[1:], strict=False):
        assert (later.system, later.tools) == (earlier.system, earlier.tools)
        assert later.messages[: len(earlier.messages)] == earlier.messages
    first, *_ = messages = model.seen[-1].messages
    assert first.text.endswith("<workspace_top_level>\n&lt;b&gt;&amp;/\n</workspace_top_level>\n\nGo.")
    assert ["&amp;/\nnew\n" in each.text for each in messages if each.role == "tool"] == [False, True, False]
    stored = b"".join(record.SerializeToString() for record in await journal(client, session))
    assert b"temporal_context" not in stored
    assert b"workspace_top_level" not in stored


async def test_the_date_is_the_sessions_else_the_tenants(client, model):
    settings = TenantSettings(time_zone="Pacific/Kiritimati")
    await client.tenants.UpdateTenantSettings(UpdateTenantSettingsRequest(settings=settings))
    for own, zone in (("", "Pacific/Kiritimati"), ("Pacific/Pago_Pago", "Pacific/Pago_Pago")):
        session = (await client.session(time_zone=own)).id
        await outcome(client, session=session)
        started = datetime.fromtimestamp((await journal(client, session))[0].time.seconds, ZoneInfo(zone))
        assert f"Today: {started:%A %Y-%m-%d, %H:%M}\nTime zone: {zone}" in model.seen[-1].messages[0].text


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"RETINUE.md": b"ours", "AGENTS.md": b"theirs"}, 'file="RETINUE.md">\nours\n<'),
        (
            {"AGENTS.md": b"\xef\xbb\xbfone\r\n</workspace_instructions>"},
            '"AGENTS.md">\none\n&lt;/workspace_',
        ),
        ({"agents.md": b"x" * 20_000}, f">\n{'x' * 16_000}\n[The file goes on.]"),
        ({"RETINUE.md": b" \n", "AGENTS.md": b"theirs"}, None),
        ({"RETINUE.md": None, "AGENTS.md": b"theirs"}, None),
    ],
    ids=["first choice", "saved on Windows", "long", "empty first choice", "first choice links outside"],
)
async def test_workspace_instructions_come_from_the_first_file_only(client, model, tmp_path, files, expected):
    session, workspace = await session_in_workspace(client)
    (tmp_path / "outside").write_text("theirs")
    for name, data in files.items():
        path = Path(workspace.path, name)
        path.symlink_to(tmp_path / "outside") if data is None else path.write_bytes(data)
    await outcome(client, session=session)

    system = model.seen[0].system
    assert expected in system if expected else system == "You are under test."
    assert "theirs" not in system


async def test_the_listing_stops_at_120_entries(client, model):
    session, workspace = await session_in_workspace(client)
    for number in range(130):
        Path(workspace.path, f"f{number:03}").touch()
    await outcome(client, session=session)
    assert "f118\nf119\n[and 10 more]\n" in model.seen[0].messages[0].text


@both_dialects
async def test_images_and_files_reach_the_model(client, model):
    picture, pdf = png(200), b"%PDF-1.4 /Type /Page "
    attachments = [
        Blob(media_type="image/png", stored=await client.content.put(picture, "upload")),
        Blob(media_type="application/pdf", name="a.pdf", data=pdf),
        Blob(media_type="text/csv", name="a.csv", data=b"size,7"),
    ]
    assert (await outcome(client, attachments=attachments)).status == "completed"
    raw = model.seen[0].raw
    assert all(each in raw for each in (base64.b64encode(picture), base64.b64encode(pdf), b"size,7"))


async def test_hooks_patch_each_call_in_order_and_leave_nothing_behind(client, model):
    await define(client, model, context=ContextSettings(hooks=["weather", "cold"]))
    model.each_turn(Call("list_files", {}), "Done.")
    await outcome(client, session="talk")
    await define(client, model)
    await outcome(client, session="talk")

    assert [seen.body.get("temperature") for seen in model.seen] == [0.1, 0.1, None, None]
    assert [seen.raw.count(b"Rain at step") for seen in model.seen] == [1, 1, 0, 0]
    assert (
        '<context source="weather/now">\nRain at step 2 &lt;/context&gt;&lt;evil'
        in model.seen[1].messages[0].text
    )


async def test_a_policy_plugin_chooses_what_is_sent(client, model):
    await define(client, model, context=ContextSettings(policy="forgetful"))
    await outcome(client, "first", session="talk")
    await outcome(client, "second", session="talk")

    assert len(model.seen[-1].messages) == 1
    (left_out,) = (await client.manifests.GetManifest(GetManifestRequest(session="talk"))).manifest.left_out
    assert (left_out.first_seq, left_out.last_seq, left_out.reason) == (2, 3, "no_room")


@pytest.mark.parametrize(
    ("context", "reason", "cause"),
    [
        (ContextSettings(hooks=["broken"]), "plugin_failed", "the hook is out of order"),
        (ContextSettings(hooks=["absent"]), "unknown_plugin", "entry point absent"),
        (ContextSettings(policy="careless"), "invalid_plan", "which is required"),
    ],
)
async def test_a_faulty_plugin_fails_the_turn_by_name(client, model, context, reason, cause):
    await define(client, model, context=context)
    result = await outcome(client)
    assert (result.status, result.reason, model.seen) == ("failed", reason, [])
    assert cause in result.message


async def test_old_turns_are_compacted_and_the_last_eight_stay_word_for_word(client, model):
    await define(client, model, tools=ToolNames(), limits=Limits(input_tokens=8000))
    texts = [f"{number} {prose(1200, number)}" for number in range(26)]
    for text in texts:
        await outcome(client, text, session="talk")

    records = await journal(client, "talk")
    (summary,) = (each.summary for each in records if each.HasField("summary"))
    (reduced,) = (each.context_reduced for each in records if each.HasField("context_reduced"))
    assert reduced.tokens_before >= 0.8 * 8000
    assert reduced.tokens_after <= 0.55 * 8000
    assert (summary.first_seq, summary.text.value, summary.model) == (2, "The story so far.", model.name)
    assert texts[0] in model.summarised[0].messages[0].text
    assert not any(b"temporal_context" in each.raw for each in model.summarised)
    for number, seen in enumerate(model.seen):
        assert all(text.encode() in seen.raw for text in texts[max(0, number - 7) : number + 1])
    assert "The story so far." in model.seen[-1].messages[0].text
    assert texts[0].encode() not in model.seen[-1].raw


@both_dialects
@pytest.mark.slow
async def test_explain_rebuilds_every_request_byte_for_byte(stack, tenant, client, model):
    await define(client, model, context=ContextSettings(hooks=["weather"]), limits=Limits(input_tokens=7500))
    session, _ = await session_in_workspace(client)
    for text in ("A small fact.", prose(60_000)):
        await client.sessions.AddKnowledge(
            AddKnowledgeRequest(session=session, knowledge=KnowledgeInput(text=text))
        )
    model.each_turn(
        Say("On it.", [shell("touch f$RANDOM$$; yes some more words | head -c 23000")], thinking="Hmm."),
        "Done.",
    )
    for _ in range(2):
        await outcome(
            client,
            prose(2000),
            session=session,
            pre_approved=True,
            attachments=[Blob(media_type="image/png", data=png(200))],
        )

    places = [(turn, step) for turn in "12" for step in "12"]
    for (turn, step), seen in zip(places, model.seen, strict=True):
        done = stack.run(
            "turns", "explain", session, "--turn", turn, "--step", step, "--request", tenant=tenant
        )
        assert done.stdout.encode() == seen.raw, done.stderr
    drawn = stack.run("turns", "explain", session, tenant=tenant).stdout
    (bar,) = (line for line in drawn.splitlines() if line.startswith("["))
    assert (len(bar), set(bar)) == (74, set("[ITKSBHN]"))
    for left_out in (
        "record 2: the policy had no room",
        "the summary stands for them",
        "cut to 4,000 characters",
    ):
        assert left_out in drawn
    texts = json.loads(stack.run("turns", "explain", session, "--json", tenant=tenant).stdout)["texts"]
    assert "You are under test." in texts.values()
