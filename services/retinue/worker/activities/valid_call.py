"""A tool call whose arguments are valid, and what doing it can come to."""

import json
from dataclasses import dataclass, field
from typing import Any

from retinue.api.common.v1.parts_pb2 import Text, ToolCall, ToolResult
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.turns_pb2 import TurnSnapshot
from retinue.worker.activities.journals import OpenTurn
from retinue.worker.domain.signatures import Child, ToolRun


@dataclass(frozen=True)
class ValidCall:
    turn: OpenTurn
    run: ToolRun
    call: ToolCall
    tool: ToolSpec
    arguments: dict[str, Any]

    def as_it_will_run(self) -> ToolCall:
        """Parsed, so that a doubled key cannot make what runs differ from what was approved."""
        arguments = Text(value=json.dumps(self.arguments, ensure_ascii=False))
        return ToolCall(id=self.call.id, name=self.tool.name, arguments=arguments)


@dataclass(frozen=True)
class Advance:
    """Records to append, and the call's result if it has one now; or else a child to run first."""

    result: ToolResult | None = None
    records: list[Record] = field(default_factory=list)
    child: Child | None = None
    snapshot: TurnSnapshot | None = None
    """What the turn runs by after a handoff."""
    is_fresh: bool = False
    """Whether the result brings new text into the conversation, which filters must see."""
