import pytest

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1 import values_pb2 as values
from retinue.api.memory.v1.recall_pb2 import AnswerConflictRequest
from retinue.core.errors import FailedPrecondition, NotFound
from tests.memory.client import after, audience, claim, day, statements, texts

TEA, COFFEE = "Drinks tea in the morning", "Drinks coffee in the morning"
RELEVANT, IRRELEVANT = "What should I drink tomorrow morning?", "Fix the failing test in parser.py"


async def disputed(memory):
    for statement in (TEA, COFFEE):
        await memory.tell(statement, claim(statement, "Morning drink"))
    (conflict,) = await memory.conflicts()
    return conflict


async def test_an_item_comes_with_what_it_replaced_and_its_messages(memory):
    await memory.tell("I drink tea every morning", claim(TEA, "drink"))
    await memory.add_item(claim("Has a cat", "pet"))
    cat, tea = await memory.items()
    chain = [tea]
    for statement in (COFFEE, "Drinks water"):
        corrected = await memory.api.CorrectItem(pb.CorrectItemRequest(id=chain[-1].id, statement=statement))
        chain.append(corrected.item)
    await memory.api.CorrectItem(pb.CorrectItemRequest(id=cat.id, statement="Has a dog"))

    first, second, last = [await memory.api.GetItem(pb.GetItemRequest(id=each.id)) for each in chain]
    assert [statements(each.replaced) for each in (first, second, last)] == [[], [TEA], [COFFEE, TEA]]
    assert first.segments[0].message.text == "I drink tea every morning"
    assert last.item == chain[-1]
    assert not last.segments


async def test_an_item_is_not_found_for_another_user_or_if_it_is_private(memory):
    anns = await memory.add_item(claim(TEA), user="ann")
    tenants = await memory.add_item(claim("Has a cat"))
    await memory.tell(COFFEE, claim(COFFEE), turn=audience(private=True))
    (private,) = [each.item for each in await memory.export() if each.item.statement == COFFEE]
    assert (await memory.api.GetItem(pb.GetItemRequest(id=anns.id))).user == "ann"
    for item, user in ((anns, "bob"), (tenants, "ann"), (private, "")):
        with pytest.raises(NotFound):
            await memory.api.GetItem(pb.GetItemRequest(id=item.id, user=user))


async def test_saying_the_same_again_strengthens_an_item_but_a_retry_or_a_reply_does_not(memory):
    fact = claim("The boiler is in the cellar.", kind="fact")
    _, sources = await memory.remember(audience(), "The boiler is in the cellar")
    await memory.distil(sources, fact)
    await memory.distil(sources, claim("The cellar has the boiler.", kind="fact"))
    await memory.tell("Where?", fact, reply="The boiler is in the cellar.")
    (once,) = await memory.items()
    await memory.tell(
        "As I said, the boiler is in the cellar", claim("the boiler is in the CELLAR", kind="fact")
    )
    (twice,) = await memory.items()
    assert (once.mentions, len(once.sources), once.basis) == (1, 2, values.BASIS_REPORTED)
    assert (twice.id, twice.mentions, len(twice.sources)) == (once.id, 2, 4)
    assert twice.confidence > once.confidence


async def test_a_changed_fact_keeps_its_history_in_whatever_order_it_arrives(memory):
    async def lives_in(city, when):
        current = await memory.items()
        related = dict(related_item=current[0].id, bearing=values.BEARING_UPDATES) if current else {}
        await memory.tell(
            f"I live in {city}", claim(f"Lives in {city}", kind="profile", **related), time=when
        )

    await lives_in("Oslo", day(10))
    await lives_in("Rome", day(20))
    assert statements((await memory.recall("Hello")).profile) == ["Lives in Rome"]
    outdated = {hit.segment.message.text: hit.outdated for hit in (await memory.search("live")).hits}
    assert (outdated["I live in Oslo"], outdated["I live in Rome"]) == (True, False)
    for when, expected in ((day(5), []), (day(15), ["Lives in Oslo"]), (day(25), ["Lives in Rome"])):
        assert await memory.found("Where do I live?", corpus=pb.CORPUS_ITEMS, as_of=when) == expected
    await lives_in("Bern", day(1))
    assert statements(await memory.items()) == ["Lives in Rome"]
    assert await memory.found("Where do I live?", corpus=pb.CORPUS_ITEMS, as_of=day(5)) == ["Lives in Bern"]


async def test_a_correction_is_confirmed_and_safe_to_repeat(memory):
    old = await memory.add_item(claim("Is called Jon", kind="profile"), request_id="r")
    assert await memory.add_item(claim("Is called Jon", kind="profile"), request_id="r") == old
    request = pb.CorrectItemRequest(id=old.id, statement="Is called John")
    new, again = [(await memory.api.CorrectItem(request)).item for _ in range(2)]
    assert await memory.items() == [new] == [again]
    assert (new.basis, new.kind) == (values.BASIS_CONFIRMED, values.ITEM_KIND_PROFILE)
    with pytest.raises(FailedPrecondition, match=f"correct {new.id} instead"):
        await memory.api.CorrectItem(pb.CorrectItemRequest(id=old.id, statement="Is called Jan"))


async def test_a_disputed_statement_is_out_of_recall_and_asked_about_only_when_relevant_and_due(memory):
    conflict, first = await disputed(memory), audience()
    assert not (await memory.recall(IRRELEVANT)).HasField("question")
    told = await memory.recall(RELEVANT, first)
    assert (told.question.id, statements(told.profile)) == (conflict.id, [TEA])
    assert TEA in texts(told.hits)
    assert "coffee" not in str(told.hits)
    assert (await memory.recall(RELEVANT, first)).question.id == conflict.id, "a retry asks the same"
    turns = [after(first), after(first), audience(), after(first, 2), after(first, 3)]
    asked = [(await memory.recall(RELEVANT, turn)).HasField("question") for turn in turns]
    assert asked == [False, False, False, False, True]


async def test_only_the_reply_to_the_question_resolves_it(memory):
    conflict, asking = await disputed(memory), audience()
    answer = pb.ResolveConflictRequest(id=conflict.id, resolution=values.RESOLUTION_KEEP_NEW)
    await memory.recall(RELEVANT, asking)
    await memory.recall("Coffee.", audience(turn=2))
    with pytest.raises(NotFound):
        await memory.worker.AnswerConflict(AnswerConflictRequest(audience=audience(turn=2), answer=answer))
    unrelated, _ = await memory.remember(after(asking), "Find me a coffee shop")
    assert unrelated.unanswered.id == conflict.id
    assert statements((await memory.recall("Coffee.", after(asking))).profile) == [COFFEE]
    assert await memory.conflicts() == []


@pytest.mark.parametrize(
    ("resolution", "merged", "holding"),
    [
        (values.RESOLUTION_KEEP_EXISTING, "", [TEA]),
        (values.RESOLUTION_KEEP_NEW, "", [COFFEE]),
        (values.RESOLUTION_MERGE, "", [COFFEE, TEA]),
        (values.RESOLUTION_MERGE, "Drinks either", ["Drinks either"]),
        (values.RESOLUTION_DISMISS, "", [TEA]),
    ],
)
async def test_each_resolution_leaves_the_right_items_active(memory, resolution, merged, holding):
    request = pb.ResolveConflictRequest(
        id=(await disputed(memory)).id, resolution=resolution, statement=merged
    )
    for _ in range(2):
        assert (await memory.api.ResolveConflict(request)).conflict.resolution == resolution
    assert statements(await memory.items()) == holding
    assert await memory.items(values.ITEM_STATUS_PENDING_CLARIFICATION) == []
    request.resolution = resolution % 4 + 1
    with pytest.raises(FailedPrecondition):
        await memory.api.ResolveConflict(request)


async def test_correcting_the_existing_item_ends_its_conflict(memory):
    conflict = await disputed(memory)
    await memory.api.CorrectItem(pb.CorrectItemRequest(id=conflict.existing.id, statement="Drinks water"))
    assert (statements(await memory.items()), await memory.conflicts()) == (["Drinks water"], [])


async def test_a_projects_sessions_recall_its_eight_most_useful_items(memory):
    for number in range(9):
        await memory.add_item(claim(f"Rule {number} holds", kind="decision", importance=0.9), project="here")
    lesson = claim("Migrations deadlock without the advisory lock", kind="fact", importance=0.1)
    await memory.tell("Why?", reply=lesson.statement, project="here", project_claims=[lesson])
    told = await memory.recall("Write a migration", audience(project="here"))
    assert (len(told.project), told.project[0].statement) == (8, lesson.statement)
    assert told.project[0].basis == values.BASIS_INFERRED
    assert not (await memory.recall("Write a migration", audience(project="there"))).project
    assert await memory.found("migration", corpus=pb.CORPUS_ITEMS) == []
