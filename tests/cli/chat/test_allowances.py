"""Answering an approval with `always`."""

import json

import pytest

from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN, TRUST_CLASS_UNKNOWN, Record
from retinue.cli.sessions.allowances import Allowances
from retinue.core.errors import InvalidArgument
from tests.support.models import shell


def approval(tool, cause="mode", scope="", trust=TRUST_CLASS_GUARDIAN, **arguments):
    call = {"name": tool, "arguments": {"value": json.dumps(arguments)}}
    return Record(
        provenance={"trust": trust}, approval_asked={"call": call, "cause": cause, "approver_scope": scope}
    )


@pytest.mark.parametrize(
    ("allowed", "later", "is_covered"),
    [
        (approval("shell", command="make"), approval("shell", command="make", timeout=5), True),
        (approval("shell", command="make"), approval("shell", command="make; rm x"), False),
        (approval("write_file", path="a"), approval("edit_file", path="a"), True),
        (approval("write_file", path="a"), approval("write_file", path="b"), False),
        (approval("shop__note", text="a"), approval("shop__note", text="b"), True),
        (approval("refund", amount=1), approval("refund", "rule", amount=900), False),
        (approval("refund", "rule", amount=1), approval("refund", "rule", amount=1), True),
        (approval("refund", "rule", amount=1), approval("refund", "rule", amount=900), False),
        (approval("refund", "rule", amount=1), approval("refund", "rule", "finance", amount=1), False),
        (approval("refund"), approval("refund", "repeats_unknown_call"), False),
        (approval("refund"), approval("refund", trust=TRUST_CLASS_UNKNOWN), False),
        (approval("refund"), Record(question_asked={"question": "Why?"}), False),
    ],
)
def test_always_covers_only_calls_of_the_same_kind(allowed, later, is_covered):
    allowances = Allowances()
    allowances.add(allowed)
    assert allowances.covers(later) == is_covered


@pytest.mark.parametrize(
    "wait", [approval("refund", "rule", "finance"), approval("publish_branch"), approval("x", "contact")]
)
def test_some_calls_must_be_approved_each_time(wait):
    with pytest.raises(InvalidArgument, match="each time"):
        Allowances().add(wait)


async def test_always_lasts_for_the_workspace_until_it_is_cleared(chat, model, folder):
    count = shell("echo x >> count")
    model.in_order(count, count, shell("echo other"), "First.", count, "Second.", count)
    async with chat() as person:
        person.send("Count.")
        await person.sees("`always` allows the command echo x >> count")
        person.send("always")
        await person.sees("`always` allows the command echo other")
        person.send("n")
        await person.sees("First.", gone=["Esc"])
    async with chat(new=True) as person:
        person.send("Again.")
        await person.sees("Second.", gone=["Esc"])
        assert (folder / "count").read_text() == "x\n" * 3
        person.send("/allowed")
        await person.sees("Always allowed", "the command echo x >> count")
        person.press("escape")
        await person.sees("Second.", gone=["Always allowed"])
        person.send("/allowed clear")
        person.send("Once more.")
        await person.sees("Allow shell?")
