"""Runtime blocks: text that goes into a request and never into the journal."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property

from retinue.api.execution.v1.execution_pb2 import SurveyWorkspaceResponse
from retinue.api.sessions.v1 import manifests_pb2 as pb
from retinue.api.sessions.v1.journal_pb2 import (
    TRUST_CLASS_GUARDIAN,
    TRUST_CLASS_UNKNOWN,
    RecallReason,
    TrustClass,
)
from retinue.core.journal.block_lists import ListedBlock
from retinue.core.text import one_line, tagged
from retinue.worker.context.estimates import text_tokens, tools_tokens

TEMPORAL, TIME_OF_DAY = "temporal_context", "time_of_day"
TOP_LEVEL, WORKSPACE_INSTRUCTIONS = "workspace_top_level", "workspace_instructions"
CHANNEL, ONBOARDING, EARLIER_ATTEMPT = "channel_guidance", "onboarding", "earlier_attempt"
RESPONSIBILITY = "responsibility"
# These hold until a new version replaces them. Any other block is about the turn that it was made for.
VERSIONED = (TEMPORAL, TOP_LEVEL, WORKSPACE_INSTRUCTIONS, CHANNEL, ONBOARDING, RESPONSIBILITY)
# What tier 4 of overflow recovery keeps.
MINIMAL_BLOCKS = (TEMPORAL, TIME_OF_DAY, CHANNEL, EARLIER_ATTEMPT, WORKSPACE_INSTRUCTIONS)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_CLOCK = re.compile(r", \d\d:\d\d\n")
_REPLACES = "The file has changed. This replaces what was shown of it before."


@dataclass(frozen=True)
class Block:
    name: str
    text: str
    """The full text, with its tags."""
    origin: pb.Origin.ValueType = pb.ORIGIN_BLOCK
    trust: TrustClass.ValueType = TRUST_CLASS_UNKNOWN
    anchor: int = 0
    """The message that was the newest when the block was made, and that it stays with."""
    required: bool = True
    turn: int = 0
    """The turn that it was made for."""
    guardian_only: bool = False
    """Whether it leaves the request when a turn is someone else's."""
    quotes: Sequence[str] = ()
    """The sessions whose words it holds."""
    recall_ids: Sequence[int] = ()
    """The items and segments of memory that it shows."""
    up_to_date_ids: Sequence[int] = ()
    """The segments among them that it presents as not out of date."""
    is_old: bool = False
    """Whether a new version has replaced it or its turn is over, so that the next compaction removes it."""
    found: Mapping[str, RecallReason] = field(default_factory=dict, compare=False)
    """Why each of its passages was found. It goes into the manifest, and is not carried to later requests."""

    # Cached, because each step reads these for every block.
    @cached_property
    def text_id(self) -> str:
        return text_id(self.text)

    @cached_property
    def tokens(self) -> int:
        return tools_tokens(self.text) if self.origin == pb.ORIGIN_TOOLS else text_tokens(self.text)

    @cached_property
    def line(self) -> str:
        return ListedBlock(*(getattr(self, name) for name in ListedBlock._fields)).line()


def text_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def latest(blocks: Sequence[Block], *names: str) -> Block | None:
    return next((block for block in reversed(blocks) if block.name in names), None)


def withdrawal(name: str) -> Block:
    return Block(name, tagged("system_note", f"The earlier {name} block no longer applies."))


def withdrawn(name: str, existing: Sequence[Block]) -> list[Block]:
    """A notice that the block no longer applies, if it was ever shown."""
    return [withdrawal(name)] if latest(existing, name) else []


def date_and_time(now: datetime, existing: Sequence[Block]) -> list[Block]:
    """The calendar once a day. In between, a turn is told only the time, if that has changed."""
    calendar, shown = date_block(now), latest(existing, TEMPORAL)
    if shown is None or _CLOCK.sub("", shown.text) != _CLOCK.sub("", calendar.text):
        return [calendar]
    if _today(now) in (latest(existing, TEMPORAL, TIME_OF_DAY) or shown).text:
        return []
    return [Block(TIME_OF_DAY, tagged(TEMPORAL, _today(now)), trust=TRUST_CLASS_GUARDIAN)]


def date_block(now: datetime) -> Block:
    today = now.date()
    monday = today - timedelta(today.weekday())
    next_days = [today + timedelta(ahead) for ahead in range(1, 15)]

    def span(first: int, last: int) -> str:
        return f"{monday + timedelta(first)} to {monday + timedelta(last)}"

    lines = (
        _today(now),
        f"Time zone: {now.tzinfo} (UTC{now:%z})",
        f"This work week: {span(0, 4)}",
        f"This weekend: {span(5, 6)}",
        f"Next work week: {span(7, 11)}",
        f"Next weekend: {span(12, 13)}",
        "Next 14 days: " + ", ".join(f"{_WEEKDAYS[day.weekday()][:3]} {day}" for day in next_days),
    )
    return Block(TEMPORAL, tagged(TEMPORAL, "\n".join(lines)), trust=TRUST_CLASS_GUARDIAN)


def top_level(survey: SurveyWorkspaceResponse) -> Block:
    lines = [one_line(name) for name in survey.entries]
    if survey.entry_count > len(lines):
        lines.append(f"[and {survey.entry_count - len(lines)} more]")
    return Block(TOP_LEVEL, tagged(TOP_LEVEL, "\n".join(lines) or "[empty]"), guardian_only=True)


def workspace_instructions(survey: SurveyWorkspaceResponse, existing: Sequence[Block]) -> list[Block]:
    """They begin in the system prompt. A new version is appended, to keep the prefix."""
    if not survey.instructions.strip():
        return withdrawn(WORKSPACE_INSTRUCTIONS, existing)
    text = survey.instructions.strip() + ("\n[The file goes on.]" if survey.instructions_cut else "")
    first, later = (
        tagged(WORKSPACE_INSTRUCTIONS, text, file=survey.instructions_file, note=note)
        for note in ("", _REPLACES)
    )
    block = Block(WORKSPACE_INSTRUCTIONS, first, guardian_only=True)
    if shown := latest(existing, WORKSPACE_INSTRUCTIONS):
        return [] if shown.text in (first, later) else [replace(block, text=later)]
    return [block if existing else replace(block, origin=pb.ORIGIN_INSTRUCTIONS)]


def _today(now: datetime) -> str:
    return f"Today: {_WEEKDAYS[now.weekday()]} {now.date()}, {now:%H:%M}"
