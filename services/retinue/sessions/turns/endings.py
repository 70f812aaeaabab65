"""The records that end a turn, so that no tool call is left without a result."""

from collections.abc import Mapping, Sequence

from retinue.api.common.v1.parts_pb2 import ToolCall, ToolResult
from retinue.api.sessions.v1.journal_pb2 import (
    TURN_STATUS_CANCELLED,
    TURN_STATUS_FAILED,
    TURN_STATUS_LIMIT_REACHED,
    Record,
    TurnEnded,
)
from retinue.api.sessions.v1.turns_pb2 import TurnSnapshot
from retinue.core.journal import results, stops
from retinue.core.journal.records import add_usage, calls_of, kind_of, tool_of, usage_of
from retinue.core.journal.wait_kinds import APPROVAL, CLIENT_TOOL, QUESTION
from retinue.sessions.waits.answers import unanswered_result

RESTORED = TurnEnded(
    status=TURN_STATUS_FAILED,
    reason="restored",
    message="The installation was restored from a backup that was made before this message was answered. "
    "It may have been acted on since, so check that before sending it again.",
)


def workflow_lost(status: str) -> TurnEnded:
    message = f"The turn's workflow is {status} in Temporal, so the turn was ended. Send the message again."
    return TurnEnded(status=TURN_STATUS_FAILED, reason="workflow_lost", message=message)


def stopped(reason: str) -> TurnEnded:
    status = TURN_STATUS_LIMIT_REACHED if reason == stops.WALL_TIME else TURN_STATUS_CANCELLED
    return TurnEnded(status=status, reason=reason, message=stops.EXPLANATIONS.get(reason, ""))


def open_calls(records: Sequence[Record]) -> dict[int, ToolCall]:
    """The calls of the turn's last reply that have no result, by position."""
    reply = last_reply(records)
    done = {each.position for each in records if each.seq > reply.seq and each.HasField("tool_result")}
    calls = enumerate(calls_of(reply.assistant_message.parts))
    return {position: call for position, call in calls if position not in done}


def results_without_ledger(records: Sequence[Record], snapshot: TurnSnapshot) -> dict[int, ToolResult]:
    """What can be said of the open calls while execution cannot be asked.

    A call with side effects runs alone, after those before it. So only the first open call can have had any.
    """
    position, call = next(iter(open_calls(records).items()), (0, None))
    changes_things = {tool.name for tool in snapshot.tools if tool.has_side_effects}
    changes_things -= set(snapshot.client_tool_seconds)
    approved = (each.user_message.approved.tool for each in records)
    changes_things |= {tool.name for tool in approved if tool.has_side_effects}
    if call is None or tool_of(call) not in changes_things:
        return {}
    reply = last_reply(records)
    own = [each for each in records if (each.step, each.position) == (reply.step, position)]
    if any(kind_of(each) == APPROVAL for each in own) and not any(
        each.approval_answered.approved for each in own
    ):
        return {}
    return {position: results.outcome_unknown("the turn ended while execution could not be reached")}


def closing_records(
    number: int, records: Sequence[Record], ended: TurnEnded, ledger_results: Mapping[int, ToolResult]
) -> list[Record]:
    """`records` are the turn's records. `ledger_results` are for the calls of its last reply, by position."""
    end = Record(turn=number, turn_ended=ended)
    for used in filter(None, map(usage_of, records)):
        add_usage(end.turn_ended.usage, used)
    reply = last_reply(records)
    latest = {
        record.position: record for record in records if record.seq > reply.seq and _is_result_or_wait(record)
    }
    delegated = {each.position for each in records if each.seq > reply.seq and each.HasField("child")}
    closing = []
    for position, call in enumerate(calls_of(reply.assistant_message.parts)):
        record = latest.get(position, Record())
        if record.HasField("tool_result"):
            continue
        if kind_of(record) in (QUESTION, CLIENT_TOOL):
            result = unanswered_result(record, "cancelled", "the turn ended before an answer came")
        elif position in delegated:
            result = results.failure("cancelled", "The turn ended while this was being worked on.")
        else:
            result = ledger_results.get(position, _result_if_not_in_ledger(ended))
        closing.append(Record(turn=number, step=reply.step, position=position, tool_result=result))
        closing[-1].tool_result.call_id = call.id
    return [*closing, end]


def withhold_unfiltered(ledger_results: Mapping[int, ToolResult]) -> dict[int, ToolResult]:
    """For a turn that has result filters, since the ledger's results have not passed through them."""
    withheld = results.failure("unfiltered", "The call ran as the turn ended, and its result is withheld.")
    return {position: result if result.is_error else withheld for position, result in ledger_results.items()}


def last_reply(records: Sequence[Record]) -> Record:
    """An empty record if the model has not replied."""
    return next((record for record in reversed(records) if record.HasField("assistant_message")), Record())


def _result_if_not_in_ledger(ended: TurnEnded) -> ToolResult:
    if ended.reason == RESTORED.reason:
        return results.outcome_unknown("the installation was restored from a backup older than this call")
    return results.not_run()


def _is_result_or_wait(record: Record) -> bool:
    is_own = not record.HasField("child")
    return is_own and kind_of(record) in ("tool_result", QUESTION, CLIENT_TOOL)
