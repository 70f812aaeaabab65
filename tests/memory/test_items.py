import pytest

from retinue.api.memory.v1 import memory_pb2 as pb
from retinue.api.memory.v1 import values_pb2 as values
from retinue.api.memory.v1.recall_pb2 import AnswerConflictRequest
from retinue.core.errors import FailedPrecondition, NotFound
from tests.memory.keeper import after, audience, claim, day, statements, texts

TEA, COFFEE = "Drinks tea in the morning", "Drinks coffee in the morning"
RELEVANT, IRRELEVANT = "What should I drink tomorrow morning?", "Fix the failing test in parser.py"


async def disputed(keeper):
    for statement in (TEA, COFFEE):
        await keeper.tell(statement, claim(statement, "Morning drink"))
    (conflict,) = await keeper.conflicts()
    return conflict


async def test_saying_the_same_again_strengthens_an_item_but_a_retry_or_an_echo_does_not(keeper):
    fact = claim("The boiler is in the cellar.", kind="fact")
    _, sources = await keeper.remember(audience(), "The boiler is in the cellar")
    await keeper.distil(sources, fact)
    await keeper.distil(sources, claim("The cellar has the boiler.", kind="fact"))
    await keeper.tell("Where?", fact, reply="The boiler is in the cellar.")
    (once,) = await keeper.items()
    await keeper.tell(
        "As I said, the boiler is in the cellar", claim("the boiler is in the CELLAR", kind="fact")
    )
    (twice,) = await keeper.items()
    assert (once.mentions, len(once.sources), once.basis) == (1, 2, values.BASIS_REPORTED)
    assert (twice.id, twice.mentions, len(twice.sources)) == (once.id, 2, 4)
    assert twice.confidence > once.confidence


async def test_a_changed_fact_keeps_its_history_in_whatever_order_it_arrives(keeper):
    async def lives_in(city, when):
        current = await keeper.items()
        related = dict(related_item=current[0].id, bearing=values.BEARING_UPDATES) if current else {}
        await keeper.tell(
            f"I live in {city}", claim(f"Lives in {city}", kind="profile", **related), time=when
        )

    await lives_in("Oslo", day(10))
    await lives_in("Rome", day(20))
    assert statements((await keeper.recall("Hello")).profile) == ["Lives in Rome"]
    outdated = {hit.segment.message.text: hit.outdated for hit in (await keeper.search("live")).hits}
    assert (outdated["I live in Oslo"], outdated["I live in Rome"]) == (True, False)
    for when, expected in ((day(5), []), (day(15), ["Lives in Oslo"]), (day(25), ["Lives in Rome"])):
        assert await keeper.found("Where do I live?", corpus=pb.CORPUS_ITEMS, as_of=when) == expected
    await lives_in("Bern", day(1))
    assert statements(await keeper.items()) == ["Lives in Rome"]
    assert await keeper.found("Where do I live?", corpus=pb.CORPUS_ITEMS, as_of=day(5)) == ["Lives in Bern"]


async def test_a_correction_is_confirmed_and_safe_to_repeat(keeper):
    old = await keeper.enter(claim("Is called Jon", kind="profile"), request_id="r")
    assert await keeper.enter(claim("Is called Jon", kind="profile"), request_id="r") == old
    request = pb.CorrectItemRequest(id=old.id, statement="Is called John")
    new, again = [(await keeper.api.CorrectItem(request)).item for _ in range(2)]
    assert await keeper.items() == [new] == [again]
    assert (new.basis, new.kind) == (values.BASIS_CONFIRMED, values.ITEM_KIND_PROFILE)
    with pytest.raises(FailedPrecondition, match=f"correct {new.id} instead"):
        await keeper.api.CorrectItem(pb.CorrectItemRequest(id=old.id, statement="Is called Jan"))


async def test_a_disputed_statement_is_out_of_recall_and_asked_about_only_when_relevant_and_due(keeper):
    conflict, first = await disputed(keeper), audience()
    assert not (await keeper.recall(IRRELEVANT)).HasField("question")
    told = await keeper.recall(RELEVANT, first)
    assert (told.question.id, statements(told.profile)) == (conflict.id, [TEA])
    assert TEA in texts(told.hits)
    assert "coffee" not in str(told.hits)
    assert (await keeper.recall(RELEVANT, first)).question.id == conflict.id, "a retry asks the same"
    turns = [after(first), after(first), audience(), after(first, 2), after(first, 3)]
    asked = [(await keeper.recall(RELEVANT, turn)).HasField("question") for turn in turns]
    assert asked == [False, False, False, False, True]


async def test_only_the_reply_to_the_question_resolves_it(keeper):
    conflict, asking = await disputed(keeper), audience()
    answer = pb.ResolveConflictRequest(id=conflict.id, resolution=values.RESOLUTION_KEEP_NEW)
    await keeper.recall(RELEVANT, asking)
    await keeper.recall("Coffee.", audience(turn=2))
    with pytest.raises(NotFound):
        await keeper.worker.AnswerConflict(AnswerConflictRequest(audience=audience(turn=2), answer=answer))
    unrelated, _ = await keeper.remember(after(asking), "Find me a coffee shop")
    assert unrelated.unanswered.id == conflict.id
    assert statements((await keeper.recall("Coffee.", after(asking))).profile) == [COFFEE]
    assert await keeper.conflicts() == []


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
async def test_each_resolution_leaves_what_it_says(keeper, resolution, merged, holding):
    request = pb.ResolveConflictRequest(
        id=(await disputed(keeper)).id, resolution=resolution, statement=merged
    )
    for _ in range(2):
        assert (await keeper.api.ResolveConflict(request)).conflict.resolution == resolution
    assert statements(await keeper.items()) == holding
    assert await keeper.items(values.ITEM_STATUS_PENDING_CLARIFICATION) == []
    request.resolution = resolution % 4 + 1
    with pytest.raises(FailedPrecondition):
        await keeper.api.ResolveConflict(request)


async def test_correcting_the_existing_item_ends_its_conflict(keeper):
    conflict = await disputed(keeper)
    await keeper.api.CorrectItem(pb.CorrectItemRequest(id=conflict.existing.id, statement="Drinks water"))
    assert (statements(await keeper.items()), await keeper.conflicts()) == (["Drinks water"], [])


async def test_a_project_tells_its_own_sessions_its_eight_most_useful_items(keeper):
    for number in range(9):
        await keeper.enter(claim(f"Rule {number} holds", kind="decision", importance=0.9), project="here")
    lesson = claim("Migrations deadlock without the advisory lock", kind="fact", importance=0.1)
    await keeper.tell("Why?", reply=lesson.statement, project="here", project_claims=[lesson])
    told = await keeper.recall("Write a migration", audience(project="here"))
    assert (len(told.project), told.project[0].statement) == (8, lesson.statement)
    assert told.project[0].basis == values.BASIS_INFERRED
    assert not (await keeper.recall("Write a migration", audience(project="there"))).project
    assert await keeper.found("migration", corpus=pb.CORPUS_ITEMS) == []
