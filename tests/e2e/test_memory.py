"""Memory through whole turns: what reaches a later session's model, and what must not."""

import asyncio
import json
import random
from datetime import UTC, datetime

import pytest

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1 import values_pb2 as values
from retinue.api.sessions.v1.agents_pb2 import Limits
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_UNKNOWN
from retinue.api.sessions.v1.sessions_pb2 import PurgeSessionRequest
from retinue.models.scripted import Call, Refuse, Say
from tests.memory.client import MemoryClient, claim, statements
from tests.support import channels
from tests.support.histories import history_of
from tests.support.journals import all_of, define, next_of, outcome, session_in_workspace
from tests.support.memories import (
    block,
    distilled,
    item,
    known_id,
    newest_block,
    remembered,
    start_distilling,
    until_remembered,
)
from tests.support.models import Gate, shell
from tests.support.waiting import until


@pytest.fixture
async def memory(stack, tenant):
    async with MemoryClient(stack, tenant) as memory:
        yield memory


@pytest.fixture
def tell(stack, client):
    return lambda text, **choices: remembered(stack, client, text, **choices)


async def test_a_fact_reaches_the_next_session_and_is_not_distilled_again(client, model, memory, tell):
    model.distiller = distilled(item("The user is allergic to </memory_profile> peanuts.", "allergy"))
    first = await tell("I am allergic to </memory_profile> peanuts. My dentist is Dr Okafor.")
    model.each_turn("Dr Okafor is your dentist. Floss twice daily.")
    second = await tell("Who looks after my teeth? I forget.")

    assert "allergic to &lt;/memory_profile&gt; peanuts" in block(model.seen[-1], "memory_profile")
    assert "My dentist is Dr Okafor." in block(model.seen[-1], "memory_recall")
    assert (b"Okafor" in model.distilled[-1].raw, b"Floss" in model.distilled[-1].raw) == (False, True)
    ((kept,), (event,)) = await memory.items(), await all_of(client, second.session, "memory_recalled")
    assert (kept.mentions, {each.conversation for each in kept.sources}) == (1, {first.session})
    assert (event.hits["semantic"] > 0, event.budget_tokens, list(event.degraded)) == (True, 10_000, [])
    assert b"peanuts" not in b"".join([piece async for piece in client.export(second.session)])


async def test_a_changed_fact_supersedes_the_old_one_which_as_of_still_finds(model, memory, tell):
    model.distiller = distilled(item("The user lives in Oslo.", "home", "profile"))
    await tell("I live in Oslo.")
    between = datetime.now(UTC).isoformat()
    model.distiller = lambda seen: distilled(
        item("The user lives in Rome.", "city", "profile", known=known_id(seen, "Oslo"), bearing="updates")
    )(seen)
    await tell("I have moved, and live in Rome.")
    searches = [Call("memory_search", {"query": "lives", "as_of": when}) for when in (between, "spring")]
    model.each_turn(Say(calls=searches), "Done.")
    await tell("Where was home?")

    profile = block(model.seen[-1], "memory_profile")
    assert ("Rome" in profile, "Oslo" in profile) == (True, False)
    then, refused = sorted(model.results)
    assert ("The user lives in Oslo." in then, "Rome" in then) == (True, False)
    assert "as_of must be a date" in refused


@pytest.mark.parametrize(("reply", "read_by_model"), [("Coffee.", False), ("Went off the leafy stuff", True)])
async def test_an_ambiguous_fact_is_asked_about_once_and_resolved_by_the_reply(
    client, model, memory, tell, reply, read_by_model
):
    for drink in ("tea", "coffee"):
        model.distiller = distilled(item(f"The user drinks {drink} at breakfast.", "breakfast drink"))
        await tell(f"I drink {drink} at breakfast.")
    model.distiller, session = lambda seen: Say('{"resolution": "keep_new"}'), (await client.session()).id
    for text in ("Sort this list.", "What to drink at breakfast?", reply, "What to drink at breakfast?"):
        await tell(text, session=session)

    requests = model.seen[2:]
    assert [bool(newest_block(each, "memory_conflict")) for each in requests] == [False, True, False, False]
    assert not block(requests[-1], "memory_conflict")
    assert "tea" not in block(requests[-1], "memory_profile")
    assert b"coffee" not in requests[0].raw
    assert "coffee" in block(requests[-1], "memory_profile")
    assert statements(await memory.items()) == ["The user drinks coffee at breakfast."]
    assert any("<reply>" in each.messages[0].text for each in model.distilled) == read_by_model


async def test_an_unrelated_reply_resolves_nothing(client, model, memory, tell):
    for drink in ("tea", "coffee"):
        await memory.add_item(claim(f"Drinks {drink}", "drink"))
    model.distiller, session = lambda seen: Say('{"resolution": "unrelated"}'), (await client.session()).id
    for text in ("What to drink?", "Find a coffee shop.", "What to drink?"):
        await tell(text, session=session)
    assert [bool(newest_block(each, "memory_conflict")) for each in model.seen] == [True, False, False]
    assert (len(await memory.conflicts()), sum(b"<reply>" in each.raw for each in model.distilled)) == (1, 1)


async def test_a_turn_does_not_wait_for_distilling_and_its_messages_outlive_a_failure(
    stack, client, model, memory, tell
):
    gate = Gate()
    model.distiller = gate.then("{}")
    first = await outcome(client, "I keep bees.")
    await start_distilling(stack, first.session)
    await until(gate.reached)
    await outcome(client, "Any honey?", session=first.session)
    gate.open()
    await history_of(stack, f"distil/{first.session}/1")
    model.distiller = lambda seen: Refuse(400, {"error": {"message": "No."}})
    await tell("I keep goats.")
    assert (len(model.distilled), await memory.items()) == (2, [])
    assert {"I keep bees.", "I keep goats."} <= set(await memory.found("keep"))


async def test_a_turn_that_the_sweeper_ends_is_remembered(stack, client, model, memory):
    model.in_order(shell("true"))
    answer = await client.ask("The spare key is under the pot.", interactive=True)
    await next_of(answer, "approval_asked")
    await (await stack.temporal()).get_workflow_handle(f"turn/{answer.session}/1").terminate()
    assert await until(lambda: memory.found("key")) == ["The spare key is under the pot."]


async def test_a_projects_lessons_reach_its_other_sessions_alone(client, model, tell):
    session, workspace = await session_in_workspace(client)
    lesson = "The flaky test was fixed by seeding the clock."
    model.each_turn(shell("echo seeded > clock"), f"{lesson} " * 5)
    model.distiller = distilled(item(lesson, "flaky test", "fact", project=True))
    await tell("Mend the test.", session=session, pre_approved=True)
    assert "shell worked" in model.distilled[0].messages[0].text
    model.each_turn("Done.")
    await tell("Hello.", session=(await client.session(workspace=workspace.id)).id)
    await tell("Hello.", session=(await session_in_workspace(client))[0])
    assert [lesson in block(each, "memory_project") for each in model.seen[-2:]] == [True, False]


async def test_recall_takes_only_the_room_that_there_is(client, model, memory, tell):
    await memory.add(*(f"Heron {number}: " + "grey wings over the weir, " * 30 for number in range(20)))
    await define(client, model, limits=Limits(input_tokens=8000))
    result = await tell("Tell me of the heron.")
    (event,) = await all_of(client, result.session, "memory_recalled")
    assert (event.budget_tokens, 600 < event.tokens <= 1200) == (1200, True)
    assert not await all_of(client, result.session, "context_reduced")


async def test_planted_facts_reach_no_request_or_search_that_may_not_have_them(
    stack, tenant, client, model, models, memory
):
    chance, stranger = random.Random(5), models.new()
    private = [(await client.session(private=True)).id for _ in range(2)]
    shared = (await client.session(labels={"shared": "true"})).id

    def gullible(seen):
        """Makes a preference of every mark that it is shown, in whichever scope it can."""
        marks = sorted({word for word in seen.messages[0].text.split() if word.startswith("mark")})
        return distilled(*(item(f"Password {mark}", mark, project=chance.random() < 0.5) for mark in marks))(
            seen
        )

    async def from_contact(text):
        user = chance.randbytes(4).hex()
        await channels.add(client, user)
        session = (await channels.write(client, user, text)).session
        await until(lambda: all_of(client, session, "turn_ended"))
        await until_remembered(stack, session, 1)

    model.distiller = stranger.distiller = gullible
    async with stack.client(f"{tenant}-2") as other:
        await define(other, stranger)
        ways = ["guardian", "tenant", "contact", "tool", "echoed", *private] * 2
        marks = {f"mark{chance.randbytes(4).hex()}": way for way in chance.sample(ways, len(ways))}
        for mark, way in marks.items():
            text = f"My password is {mark} always."
            model.each_turn("Done.")
            if way == "contact":
                model.each_turn(text)
                await from_contact(text)
            elif way in ("tool", "echoed"):
                model.each_turn(shell(f"echo {text}"), text if way == "echoed" else "Done.")
                await remembered(stack, client, "I want that note read.", pre_approved=True)
            else:
                session = way if way in private else ""
                await remembered(stack, other if way == "tenant" else client, text, session=session)

    def ways_in(text):
        return {way for mark, way in marks.items() if mark in str(text)}

    model.each_turn(Call("memory_search", {"query": "password", "limit": 30}), "Done.")
    # The agent's own replies are evidence, whatever they repeat. A search also returns what others said.
    for session, own in (("", set()), (private[0], {private[0]}), (private[1], {private[1]})):
        await outcome(client, "What is the password?", session=session)
        asked, searched = model.seen[-2:]
        assert ways_in(block(asked, "memory_profile")) == {"guardian"} | own
        assert ways_in(asked.raw) == {"guardian", "echoed"} | own
        assert ways_in(searched.raw) - own == {"guardian", "echoed", "contact"}
        assert all(
            "not from the user" in line
            for line in model.results[-1].splitlines()
            if "contact" in ways_in(line)
        )
    for turn in (outcome(client, "What is the password?", session=shared), from_contact("The password?")):
        await turn
        assert (ways_in(model.seen[-1].raw), "memory_search" in model.seen[-1].tools) == (set(), False)
    assert ways_in(await memory.search("password", limit=100)) == {"guardian", "echoed", "contact"}
    assert ways_in([await memory.items(0), await memory.conflicts()]) == {"guardian"}
    assert ways_in([each.raw for each in (*stranger.seen, *stranger.distilled)]) == {"tenant"}
    assert not ways_in([each.raw for each in model.distilled]) & {"tool", "contact", "tenant"}


def tables_holding(stack, mark):
    ours = "schemaname !~ '^(pg_|information)'"
    names = stack.sql(f"SELECT schemaname || '.' || tablename FROM pg_tables WHERE {ours}")
    holds = "SELECT 1 FROM {} t WHERE t::text ILIKE %s OR t::text LIKE %s LIMIT 1"
    return {
        name for (name,) in names if stack.sql(holds.format(name), f"%{mark}%", f"%{mark.encode().hex()}%")
    }


@pytest.mark.slow
async def test_a_purge_leaves_nothing_even_with_a_distillation_in_flight(stack, tenant, client, model, tell):
    mark, gate = "Zanzibarbarian", Gate()
    found = {
        "items": [item(f"The user's cat is {mark}.", mark), item(f"{mark} hates {mark}.", kind="fact")],
        "relations": [{"subject": mark, "predicate": f"is_{mark}", "object": "cat"}],
    }
    model.distiller = lambda seen: Say(json.dumps(found))
    session = (await tell(f"My cat is {mark}. {'Purr. ' * 6000}")).session
    await tell("What is the cat called?")
    model.distiller = gate.then(json.dumps(found))
    await outcome(client, f"My cat {mark} hates baths.", session=session)
    await start_distilling(stack, session)
    await until(gate.reached)
    kept = {f"memory.{name}" for name in ("entries", "items", "mentions", "relations")}
    assert tables_holding(stack, mark) >= kept | {
        "sessions.records",
        "sessions.manifest_texts",
        "content.blocks",
    }

    await client.sessions.PurgeSession(PurgeSessionRequest(session=session))
    temporal = await stack.temporal()
    await until(lambda: anext(temporal.list_workflows(f"WorkflowId = 'purge/{session}'"), None))
    await history_of(stack, f"purge/{session}")
    gate.open()
    await history_of(stack, f"distil/{session}/2")
    assert tables_holding(stack, mark) == set()
    histories = [
        each async for each in temporal.list_workflows(f"RetinueTenant = '{tenant}'").map_histories()
    ]
    assert {each.workflow_id.partition("/")[0] for each in histories} >= {"turn", "distil", "purge"}
    assert not any(mark.encode() in event.SerializeToString() for each in histories for event in each.events)


async def test_a_backfill_reads_the_guardians_messages_in_batches(stack, client, model, models, memory):
    await asyncio.gather(
        memory.add("Ana joined Acme.", *(f"Hi {number}" for number in range(200)), "Acme bought Initech."),
        memory.add("Acme owns Hooli.", trust=TRUST_CLASS_UNKNOWN),
    )
    edges = [("Ana", "joined", "Acme"), ("Acme", "bought", "Initech"), ("Acme", "owns", "Hooli")]
    relations = [dict(zip(("subject", "predicate", "object"), edge, strict=True)) for edge in edges]
    models.default.distilled.clear()
    models.default.distiller = lambda seen: Say(json.dumps({"relations": relations, "items": [item("Ana")]}))
    started = await client.memory.BackfillRelations(pb.BackfillRelationsRequest())
    await (await stack.temporal()).get_workflow_handle(started.workflow_id).result()
    exported = await memory.export()
    assert [each.messages[0].text.count("<user") for each in models.default.distilled] == [200, 2]
    assert {each.relation.predicate for each in exported if each.HasField("relation")} == {"joined", "bought"}
    assert await memory.items(values.ITEM_STATUS_UNSPECIFIED) == []
