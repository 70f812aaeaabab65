from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue.api.memory.v1 import values_pb2 as pb
from retinue.memory.domain import answers, claims, dates, echoes, queries, ranking
from retinue.memory.domain.claims import Action, Offer
from retinue.memory.domain.segments import pieces_of
from retinue.memory.domain.terms import key_of, terms_of
from retinue.memory.store.tables import AnyText

NOW = datetime(2026, 3, 11, tzinfo=UTC)


@given(st.integers(1, 3000), st.sampled_from([" ", "\n\n", ", ", "-", "中"]))
def test_pieces_cover_a_message_in_order_and_overlap(count, between):
    text = between.join(f"w{number}" for number in range(count))
    pieces, end = pieces_of(text), 0
    for piece in pieces:
        start = text.index(piece)
        assert start == 0 or 40 <= end - start <= 400
        assert start + len(piece) > end
        assert len(piece) <= 1600
        end = start + len(piece)
    assert (text.startswith(pieces[0]), end) == (True, len(text))


@given(st.text() | st.text("aZ_9.-/ 中文ßé\0\u0301'"), st.text())
def test_what_a_text_says_alone_it_says_among_other_words(text, other):
    alone = set(terms_of(f"{text} heron"))
    assert alone <= set(terms_of(f"{other} . {text} heron"))


@given(st.text("\0\uffff01a"))
def test_any_text_survives_the_database(text):
    stored = AnyText().process_bind_param(text, None)
    assert "\0" not in stored
    assert AnyText().process_result_value(stored, None) == text


@pytest.mark.parametrize(
    ("query", "periods"),
    [
        ("on 3rd of May, 2023", ["2023-05-03 2023-05-03"]),
        ("Oct. 13, 2023 or in february 2024", ["2023-10-13 2023-10-13", "2024-02-01 2024-02-29"]),
        ("am 24.12.2025", ["2025-12-24 2025-12-24"]),
        ("在2025年7月", ["2025-07-01 2025-07-31"]),
        ("in June", ["2025-06-01 2025-06-30"]),
        ("back in 2021", ["2021-01-01 2021-12-31"]),
        ("yesterday", ["2026-03-10 2026-03-10"]),
        ("last week", ["2026-03-02 2026-03-08"]),
        ("3 months ago", ["2025-12-01 2025-12-31"]),
        ("May I see 30 February 2023, or port 20234?", []),
    ],
)
def test_periods_are_read_from_a_query(query, periods):
    assert [f"{each.first} {each.last}" for each in dates.periods_in(query, NOW.date())] == periods


@given(
    st.lists(st.sampled_from(["2024", "-", "0", "99", "may", " ", "年", ".", " years ago", "last year"])),
    st.dates(),
)
def test_any_query_gives_a_few_ordered_periods(parts, today):
    periods = dates.periods_in("".join(parts), today)
    assert len(periods) <= dates.MAX_PERIODS
    assert all(each.first <= each.last and 0 <= each.nearness(date.max) <= 1 for each in periods)


@given(st.lists(st.integers(1, 50_000), min_size=1, max_size=80))
def test_a_search_reads_a_bounded_number_of_postings_and_the_rarest_first(counts):
    frequencies = {key_of(str(number)): count for number, count in enumerate(counts)}
    text = " ".join(map(str, range(len(counts))))
    query = queries.read(text, queries.Statistics(50_000, 10, frequencies), NOW, by_speaker=True)
    read = [frequencies[term] for term in query.leading_terms()]
    assert read == sorted(counts)[: len(read)] != []
    assert len(read) == 1 or sum(read) <= queries.MAX_POSTINGS


@given(
    st.lists(st.tuples(st.integers(0, 3), st.none() | st.floats(-1, 1)), min_size=1, max_size=70),
    st.randoms(),
)
def test_fusion_does_not_depend_on_the_order_in_which_candidates_come(facts, chance):
    key = key_of("heron")
    query = queries.read("heron", queries.Statistics(100, 10, {key: 5}), NOW, by_speaker=True)
    made = [
        ranking.Candidate(number, (1, "c"), number, [key] * matches, 10, NOW, similarity)
        for number, (matches, similarity) in enumerate(facts)
    ]
    expected = [(each.id, each.score) for each in ranking.fused(query, made)]
    chance.shuffle(made)
    assert [(each.id, each.score) for each in ranking.fused(query, made)] == expected
    assert {each.id for each in made if each.matches} <= dict(expected).keys()


@given(
    st.sampled_from(pb.ItemKind.values()[1:]),
    st.sampled_from(pb.Bearing.values()),
    st.sampled_from(pb.Basis.values()[1:]),
    st.sampled_from(pb.Basis.values()[1:]),
    st.sampled_from(["default", "private:s"]),
    st.booleans(),
)
def test_no_offer_reaches_out_of_its_scope_or_above_its_basis(kind, bearing, basis, known, scope, may_ask):
    rival = pb.Item(
        id="a",
        scope="default",
        kind=kind,
        subject="s",
        statement="x",
        basis=known,
        status=pb.ITEM_STATUS_ACTIVE,
    )
    claim = pb.Claim(kind=kind, subject="s", statement="y", related_item="a", bearing=bearing)
    action, _ = claims.decide(Offer(claim, scope, basis, NOW), [rival], may_ask=may_ask)
    if scope != "default":
        assert action in (Action.ADD, Action.OVERRIDE)
    elif basis == pb.BASIS_INFERRED < known:
        assert action in (Action.ADD, Action.IGNORE)
    elif bearing == pb.BEARING_CONTRADICTS and basis >= known:
        assert action is Action.SUPERSEDE
    elif bearing in (pb.BEARING_AMBIGUOUS, pb.BEARING_UNSPECIFIED, pb.BEARING_CONTRADICTS):
        assert action is (Action.ASK if may_ask and kind in claims.PERSONAL_KINDS else Action.ADD)


@pytest.mark.parametrize(
    ("reply", "resolution"),
    [
        ("The new one.", "KEEP_NEW"),
        ("Spaces, please", "KEEP_NEW"),
        ("I still prefer tabs for indentation", "KEEP_EXISTING"),
        ("keep the old one", "KEEP_EXISTING"),
        ("Both are true", "MERGE"),
        ("skip it", "DISMISS"),
        ("Not tabs", "UNSPECIFIED"),
        ("Tabs?", "UNSPECIFIED"),
        ("Tabs and spaces", "UNSPECIFIED"),
        ("Close my browser tabs", "UNSPECIFIED"),
        ("Create a new file", "UNSPECIFIED"),
        ("yes", "UNSPECIFIED"),
        ("", "UNSPECIFIED"),
    ],
)
def test_plain_rules_answer_only_a_plain_reply(reply, resolution):
    sides = [
        pb.Item(subject="indentation", statement=f"The user prefers {each}.") for each in ("tabs", "spaces")
    ]
    conflict = pb.Conflict(existing=sides[0], newcomer=sides[1])
    assert pb.Resolution.Name(answers.resolution_in(reply, conflict)) == f"RESOLUTION_{resolution}"


def test_a_reply_is_kept_without_the_sentences_that_repeat_what_was_recalled():
    asked = "Book a table in Lisbon."
    reply = "You are allergic to peanuts. I booked Lisbon!\nThe kitchen closes at nine."
    messages = [pb.Message(text=asked), pb.Message(text=reply, author=pb.AUTHOR_AGENT)]
    echoes.drop_echoes(messages, ["- The user is allergic to peanuts.\n- user: Book a table in Lisbon."])
    assert [each.text for each in messages] == [asked, "I booked Lisbon!\nThe kitchen closes at nine."]
