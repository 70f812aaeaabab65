"""The code that is chosen for a task, and the facts that come with it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from retinue.execution.index.selection import FRAME_CHARACTERS

SHOP = {
    "shop/money.py": "def round_cents(amount):\n    return round(amount, 2)\n\ndef unused():\n    pass\n",
    "shop/prices.py": (
        "from shop.money import round_cents\nRATE = 0.9\n\n"
        "def apply_discount(price):\n    return round_cents(price * RATE)\n"
    ),
    "shop/shipping.py": "def cost(weight):\n    return weight\n",
    "shop/notes.py": 'def remark():\n    """Shipping is wrong, like the discount."""\n',
    "shop/long.py": "def ledger():\n" + "    step()\n" * 500,
    "run.py": "print('Hello')\n",
    "other.py": "".join(f"def round_{letter * 3}():\n    pass\n" for letter in "abcdefghijklmnopqrstuvwxyz"),
}


@pytest.mark.parametrize(
    ("task", "best", "is_named"),
    [
        ("Applying discounts goes wrong", "shop/prices.py", False),
        ("Shipping is wrong", "shop/shipping.py", False),
        ("Shipping is wrong since `remark` changed", "shop/notes.py", True),
        ('File "/srv/app/shop/shipping.py", line 2, applying a discount', "shop/shipping.py", True),
        ("What does run.py print?", "run.py", True),
    ],
)
async def test_a_match_in_a_name_or_a_path_outweighs_one_in_the_text(code, task, best, is_named):
    code.put(SHOP)
    first = (await code.select(task)).entries[0]
    assert (first.place.path, first.is_named) == (best, is_named)


async def test_an_entry_has_its_lines_and_what_it_depends_on(code):
    code.put(SHOP)
    entry = (await code.select("Fix apply_discount.")).entries[0]
    assert entry.text.splitlines() == SHOP["shop/prices.py"].splitlines()[3:]
    assert (entry.place.first_line, entry.last_shown_line, entry.place.last_line) == (4, 5, 5)
    assert [(each.path, each.first_line, each.signature) for each in entry.depends_on] == [
        ("shop/money.py", 1, "def round_cents(amount):"),
        ("shop/prices.py", 2, "RATE = 0.9"),
    ]


async def test_a_long_definition_is_cut_and_further_matches_are_listed(code):
    code.put(SHOP)
    (entry,) = (await code.select("the ledger", 600)).entries
    assert entry.text.count("\n") + 1 == entry.last_shown_line < entry.place.last_line == 501
    selected = await code.select("rounding")
    assert (len(selected.entries), len(selected.others)) == (8, 12)


async def test_an_unrelated_task_gets_nothing(code):
    code.put(SHOP)
    selected = await code.select("What is the capital of Peru?")
    assert (selected.entries, selected.others, selected.indexed_files) == ([], [], len(SHOP))


@settings(max_examples=30)
@given(task=st.text(), budget=st.integers(0, 1500))
async def test_any_task_gets_an_answer_within_its_budget(shared, task, budget):
    if not (shared.folder / "shop/long.py").exists():
        shared.clear().put(SHOP)
    selected = await shared.select(f'{task} round "ledger* NOT( apply_discount', budget)
    places = [*selected.others, *(p for each in selected.entries for p in (each.place, *each.depends_on))]
    size = sum(len(each.path + each.name + each.signature) + FRAME_CHARACTERS for each in places)
    assert selected.index_is_current
    assert size + sum(len(each.text) for each in selected.entries) <= budget
    assert places or budget < 100


async def test_the_facts_follow_the_workspace(code):
    async def facts():
        told = await code.select("", 0)
        assert told.index_is_current
        return told.is_empty, told.is_git_repository, told.indexed_files

    assert await facts() == (True, False, 0)
    code.put({".git/HEAD": ""})
    assert await facts() == (True, True, 0)
    code.put({"notes.txt": ""})
    assert await facts() == (False, True, 0)
    assert not (code.root / "history").exists()
    code.put({"a.py": ""})
    assert await facts() == (False, True, 1)


async def test_a_turn_does_not_wait_for_the_first_indexing(code):
    code.put(SHOP)
    early = await code.select("Fix apply_discount.", seconds=0)
    assert (early.index_is_current, early.is_empty) == (False, False)
    assert (await code.select("Fix apply_discount.")).index_is_current
