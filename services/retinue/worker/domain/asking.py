"""The records with which a turn starts to wait. Their ids follow from their place, so a retry asks once."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from retinue.api.common.v1.parts_pb2 import ToolCall
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.api.sessions.v1.journal_pb2 import ApprovalAsked, ClientToolCalled, QuestionAsked, Record
from retinue.api.sessions.v1.turns_pb2 import TurnSnapshot
from retinue.core.ids import derived_id
from retinue.worker.domain.permissions import Ask
from retinue.worker.domain.signatures import Place


def approval(turn: TurnSnapshot, place: Place, position: int, call: ToolCall, ask: Ask, now: float) -> Record:
    wait = _wait("apr_", place, position, now + turn.agent.limits.approval_seconds)
    return Record(
        approval_asked=ApprovalAsked(call=call, cause=ask.cause, approver_scope=ask.approver_scope, **wait)
    )


def question(
    turn: TurnSnapshot, place: Place, position: int, call: ToolCall, arguments: Mapping[str, Any], now: float
) -> Record:
    wait = _wait("qst_", place, position, now + turn.agent.limits.approval_seconds)
    return Record(question_asked=QuestionAsked(call_id=call.id, **arguments, **wait))


def client_tool(
    turn: TurnSnapshot, place: Place, position: int, call: ToolCall, tool: ToolSpec, now: float
) -> Record:
    wait = _wait("cli_", place, position, now + turn.client_tool_seconds[tool.name])
    unsafe = tool.has_side_effects and not tool.safe_to_repeat
    return Record(client_tool_called=ClientToolCalled(call=call, unsafe_to_repeat=unsafe, **wait))


def _wait(prefix: str, place: Place, position: int, deadline: float) -> dict[str, Any]:
    name = derived_id(prefix, place.ref.session, place.ref.turn, place.step, position)
    return {"id": name, "deadline": datetime.fromtimestamp(deadline, UTC)}
