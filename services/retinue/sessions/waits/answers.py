"""The records that end each kind of wait: an answer, or its expiry."""

from retinue.api.common.v1.parts_pb2 import ToolResult
from retinue.api.sessions.v1.journal_pb2 import (
    ApprovalAnswered,
    ApprovalAsked,
    ClientToolCalled,
    QuestionAsked,
    Record,
)
from retinue.core.journal import results
from retinue.core.journal.records import kind_of
from retinue.core.journal.wait_kinds import APPROVAL, WAIT_KINDS
from retinue.models.reminders import add_repeat_reminder


def wait_request(record: Record) -> ApprovalAsked | QuestionAsked | ClientToolCalled | None:
    kind = kind_of(record)
    return getattr(record, kind) if kind in WAIT_KINDS else None


def approval_record(asked: Record, approved: bool, reason: str) -> Record:
    answer = ApprovalAnswered(id=asked.approval_asked.id, approved=approved, reason=reason)
    return Record(turn=asked.turn, step=asked.step, position=asked.position, approval_answered=answer)


def result_record(asked: Record, given: ToolResult) -> Record:
    answer = Record(turn=asked.turn, step=asked.step, position=asked.position, tool_result=given)
    answer.tool_result.call_id = asked.question_asked.call_id or asked.client_tool_called.call.id
    answer.tool_result.approvers_note = asked.client_tool_called.approvers_note
    repeated = asked.client_tool_called.repeated_outputs
    if repeated and results.output_digest(given) in repeated:
        add_repeat_reminder(answer.tool_result, given.output.value)
    return answer


def expiry_record(asked: Record) -> Record:
    if kind_of(asked) == APPROVAL:
        return approval_record(asked, False, "Nobody answered in time.")
    return result_record(asked, unanswered_result(asked, "timeout", "no answer came in time"))


def unanswered_result(asked: Record, reason: str, cause: str) -> ToolResult:
    if asked.client_tool_called.unsafe_to_repeat:
        return results.outcome_unknown(cause)
    return results.failure(reason, f"{cause.capitalize()}.")
