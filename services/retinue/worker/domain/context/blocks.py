"""Runtime blocks: text that goes into a request and never into the journal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from retinue.api.execution.v1.execution_pb2 import SurveyWorkspaceResponse
from retinue.api.sessions.v1 import manifests_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import TRUST_CLASS_GUARDIAN, TRUST_CLASS_UNKNOWN, TrustClass
from retinue.core.text import one_line, tagged

TEMPORAL, TOP_LEVEL, WORKSPACE_INSTRUCTIONS = (
    "temporal_context",
    "workspace_top_level",
    "workspace_instructions",
)
CHANNEL, ONBOARDING, EARLIER_ATTEMPT = "channel_guidance", "onboarding", "earlier_attempt"
# What tier 4 of overflow recovery keeps.
MINIMUM = (TEMPORAL, CHANNEL, EARLIER_ATTEMPT, WORKSPACE_INSTRUCTIONS)
# Earlier versions of a block stay in place, so that the request only grows, until there are this many.
MAX_VERSIONS = 8
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Block:
    name: str
    text: str
    """Whole, with its tags."""
    origin: pb.Origin.ValueType = pb.ORIGIN_BLOCK
    trust: TrustClass.ValueType = TRUST_CLASS_UNKNOWN
    anchor: int = 0
    """The message that was the newest when the block was made, and that it stays with."""
    required: bool = True
    quotes: tuple[str, ...] = ()
    """The sessions whose words it holds."""


def with_news(standing: Sequence[Block], made: Sequence[Block]) -> list[Block]:
    blocks = list(standing)
    for block in made:
        versions = [each for each in blocks if each.name == block.name]
        if versions and versions[-1].text == block.text:
            continue
        if len(versions) >= MAX_VERSIONS:
            blocks = [each for each in blocks if each.name != block.name]
        blocks.append(block)
    return blocks


def standing_in(manifest: pb.Manifest, texts: Mapping[str, str]) -> list[Block]:
    """The blocks of an earlier request of the turn, which the next one repeats."""
    entries = (
        each
        for each in manifest.entries
        if each.origin == pb.ORIGIN_BLOCK or each.name == WORKSPACE_INSTRUCTIONS
    )
    return [
        Block(each.name, texts[each.text_id], each.origin, each.trust, each.first_seq) for each in entries
    ]


def temporal(now: datetime) -> Block:
    today = now.date()
    monday = today - timedelta(today.weekday())

    def span(first: int, last: int) -> str:
        return f"{monday + timedelta(first)} to {monday + timedelta(last)}"

    lines = (
        f"Today: {_WEEKDAYS[today.weekday()]} {today}, {now:%H:%M}",
        f"Time zone: {now.tzinfo} (UTC{now:%z})",
        f"This work week: {span(0, 4)}",
        f"This weekend: {span(5, 6)}",
        f"Next work week: {span(7, 11)}",
        f"Next weekend: {span(12, 13)}",
        f"Next 14 days: {', '.join(_days_after(today, 14))}",
    )
    return Block(TEMPORAL, tagged(TEMPORAL, "\n".join(lines)), trust=TRUST_CLASS_GUARDIAN)


def top_level(survey: SurveyWorkspaceResponse) -> Block:
    lines = [one_line(name) for name in survey.entries]
    if survey.entry_count > len(lines):
        lines.append(f"[and {survey.entry_count - len(lines)} more]")
    return Block(TOP_LEVEL, tagged(TOP_LEVEL, "\n".join(lines) or "[empty]"))


def workspace_instructions(survey: SurveyWorkspaceResponse) -> Block:
    text = survey.instructions.strip() + ("\n[The file goes on.]" if survey.instructions_cut else "")
    block = tagged(WORKSPACE_INSTRUCTIONS, text, file=survey.instructions_file)
    return Block(WORKSPACE_INSTRUCTIONS, block, pb.ORIGIN_INSTRUCTIONS)


def _days_after(today: date, count: int) -> Iterator[str]:
    for day in (today + timedelta(ahead) for ahead in range(1, count + 1)):
        yield f"{_WEEKDAYS[day.weekday()][:3]} {day}"
