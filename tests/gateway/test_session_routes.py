import json
from contextlib import aclosing

from tests.support.journals import journal
from tests.support.models import shell
from tests.support.waiting import until


async def events(http, path, **headers):
    async with http.stream("GET", path, headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        fields = {}
        async for line in response.aiter_lines():
            name, _, value = line.partition(": ")
            fields[name] = value
            if not line:
                yield fields
                fields = {}


async def test_a_watcher_that_is_cut_off_after_every_record_sees_no_gap_or_repeat(client, http, model):
    model.each_turn(shell("echo é"), "Line one.\n\ndata: line two.")
    session = (await http.post("/v1/sessions", json={"name": "talk"})).json()["session"]["id"]
    for text in ("One", "Two"):
        await http.post("/v1/sessions/talk/messages", json={"text": text, "preApproved": True})
    seen = []
    while [each["event"] for each in seen].count("turn_ended") < 2:
        resume = {"Last-Event-ID": seen[-1]["id"]} if seen else {}
        async with aclosing(events(http, "/v1/sessions/talk/events?afterSeq=0", **resume)) as stream:
            seen.append(await anext(each async for each in stream if "id" in each))

    records = await journal(client, session)
    assert [(int(each["id"]), each["event"]) for each in seen] == [
        (each.seq, each.WhichOneof("kind")) for each in records
    ]
    assert json.loads(seen[-1]["data"])["turnEnded"]["answer"]["value"] == "Line one.\n\ndata: line two."
    whole = [each async for each in events(http, "/v1/sessions/talk/events?untilIdle=true")]
    assert whole == seen


async def test_a_stream_that_cannot_start_says_why_with_a_status(http):
    await http.post("/v1/sessions", json={"name": "talk"})
    answers = [
        await http.get(f"/v1/sessions/{name}/events", headers={"Last-Event-ID": last})
        for name, last in (("none", "0"), ("talk", "5"), ("talk", "five"))
    ]
    assert [each.status_code for each in answers] == [404, 400, 400]


async def test_an_approval_is_listed_and_answered_and_a_turn_is_cancelled(client, http, model):
    model.in_order(shell("true"))
    await http.post("/v1/sessions", json={"name": "talk"})
    accepted = (
        await http.post("/v1/sessions/talk/messages", json={"text": "Go.", "interactive": True})
    ).json()

    async def waiting():
        return (await http.get("/v1/sessions/talk/approvals")).json()["approvals"]

    (approval,) = await until(waiting)
    assert (approval["tool"], approval["arguments"], accepted["turn"]) == ("shell", {"command": "true"}, 1)
    assert (
        await http.post(f"/v1/sessions/talk/approvals/{approval['id']}", json={"approved": True})
    ).is_success
    await until(waiting)
    assert (await http.post("/v1/sessions/talk/cancel")).json() == {"ok": True, "turn": 1}
    last = [each async for each in events(http, "/v1/sessions/talk/events?untilIdle=true")][-1]
    assert json.loads(last["data"])["turnEnded"]["reason"] == "cancelled"
    assert [each["status"] for each in (await http.get("/v1/sessions")).json()["sessions"]] == ["idle"]
