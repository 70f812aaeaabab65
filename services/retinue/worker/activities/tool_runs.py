"""The activity that takes one tool call as far as it can go: to its result, or to a wait."""

import asyncio
import json
import time
from dataclasses import dataclass
from typing import Any

from temporalio import activity

from retinue.api.common.v1.parts_pb2 import Text, ToolCall, ToolResult
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.api.execution.v1.execution_pb2 import CallKey, RunCallRequest
from retinue.api.sessions.v1.journal_pb2 import Checklist, Record
from retinue.api.sessions.v1.sessions_pb2 import ReadEventsRequest
from retinue.core import json_values, results
from retinue.core.errors import InvalidArgument, ResourceExhausted
from retinue.worker.activities import recall
from retinue.worker.activities.journals import Journals, OpenTurn
from retinue.worker.domain import asking, own_tools, permissions, tool_calls
from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import ToolOutcome, ToolRun

_WAITS = {"question_asked": do.ANSWER, "client_tool_called": do.CLIENT_TOOL}


@dataclass(frozen=True)
class _Call:
    """A call whose arguments are valid."""

    turn: OpenTurn
    run: ToolRun
    call: ToolCall
    tool: ToolSpec
    arguments: dict[str, Any]


class ToolRuns:
    def __init__(self, journals: Journals) -> None:
        self._journals = journals

    async def run(self, run: ToolRun) -> ToolOutcome:
        # On a first try nothing is likely to be written about this call, and appending finds what is.
        is_first = not run.woken and activity.info().attempt == 1
        turn = await self._journals.open(run.place.ref, run.place.head if is_first else None)
        outcome = _standing(turn, run)
        while outcome is None:
            call = turn.log.calls[run.position]
            try:
                async with asyncio.timeout(run.seconds or None):
                    advanced = await _advance(turn, run, call)
            except TimeoutError:
                return ToolOutcome(turn.transcript.head, running=True)
            records = [
                Record(tool_result=each) if isinstance(each, ToolResult) else each for each in advanced
            ]
            answer = (_find(turn, run, "approval_answered") or Record()).approval_answered
            note = answer.reason if answer.approved else ""
            if records[-1].HasField("tool_result"):
                records[-1].tool_result.MergeFrom(ToolResult(call_id=call.id, approvers_note=note))
            elif note and records[-1].HasField("client_tool_called"):
                records[-1].client_tool_called.approvers_note = note
            await turn.append(run.place.step, records, run.position)
            outcome = _standing(turn, run)
        return outcome


def _standing(turn: OpenTurn, run: ToolRun) -> ToolOutcome | None:
    """The call's result or wait, if the journal has one."""
    head = turn.transcript.head
    if turn.log.reply.step != run.place.step:
        return ToolOutcome(head)
    if result := _find(turn, run, "tool_result"):
        return ToolOutcome(head, error=result.tool_result.reason)
    if _find(turn, run, "approval_asked") and not _find(turn, run, "approval_answered"):
        return ToolOutcome(head, do.APPROVAL)
    return next((ToolOutcome(head, what) for kind, what in _WAITS.items() if _find(turn, run, kind)), None)


def _find(turn: OpenTurn, run: ToolRun, kind: str) -> Record | None:
    return turn.log.find(kind, run.place.step, run.position)


async def _advance(turn: OpenTurn, run: ToolRun, call: ToolCall) -> list[Record | ToolResult]:
    checked = tool_calls.check(turn.snapshot, turn.log, run.position, await turn.text([call.arguments]))
    if isinstance(checked, ToolResult):
        return [checked]
    valid = _Call(turn, run, call, *checked)
    if answered := _find(turn, run, "approval_answered"):
        answer = answered.approval_answered
        if not answer.approved:
            return [
                results.failure(
                    "permission_denied",
                    f"Permission denied: the call was not approved. {answer.reason}".strip(),
                )
            ]
        return await _perform(valid)
    match permissions.decide(turn.snapshot, valid.tool, valid.arguments, await _repeats_unknown(valid)):
        case permissions.Refuse(why):
            return [results.failure("permission_denied", f"Permission denied: {why}.")]
        case permissions.Ask() as ask:
            return [
                asking.approval(
                    turn.snapshot, run.place, run.position, _as_it_will_run(valid), ask, time.time()
                )
            ]
    return await _perform(valid)


async def _repeats_unknown(valid: _Call) -> bool:
    if not valid.tool.has_side_effects or valid.tool.safe_to_repeat:
        return False
    for earlier, is_unknown in reversed(valid.turn.transcript.doubts):
        if earlier.name == valid.tool.name:
            try:
                arguments = json_values.parse(
                    await valid.turn.text([earlier.arguments]) or "{}", "the arguments"
                )
            except InvalidArgument:
                continue
            if isinstance(arguments, dict) and permissions.same_effect(
                valid.tool, arguments, valid.arguments
            ):
                return is_unknown
    return False


def _as_it_will_run(valid: _Call) -> ToolCall:
    """The parsed arguments, so that what is approved cannot differ from what runs, as with a doubled key."""
    return ToolCall(
        id=valid.call.id,
        name=valid.tool.name,
        arguments=Text(value=json.dumps(valid.arguments, ensure_ascii=False)),
    )


async def _perform(valid: _Call) -> list[Record | ToolResult]:
    snapshot, place, position, name = (
        valid.turn.snapshot,
        valid.run.place,
        valid.run.position,
        valid.tool.name,
    )
    if name in snapshot.client_tool_seconds:
        return [
            asking.client_tool(snapshot, place, position, _as_it_will_run(valid), valid.tool, time.time())
        ]
    if name == own_tools.ASK_USER.name:
        if not snapshot.interactive:
            return [
                results.failure(
                    "not_interactive", "No one is there to answer. Decide yourself, or say what you need."
                )
            ]
        return [asking.question(snapshot, place, position, valid.call, valid.arguments, time.time())]
    if name == own_tools.UPDATE_TODOS.name:
        items = [Checklist.Item(**{"status": "pending"} | item) for item in valid.arguments["items"]]
        return [Record(checklist=Checklist(items=items)), results.success("The checklist is updated.")]
    if name == own_tools.MEMORY_SEARCH.name:
        return [await recall.search(valid.turn, valid.arguments)]
    return [await (_expand(valid) if name == own_tools.EXPAND.name else _execute(valid))]


async def _execute(valid: _Call) -> ToolResult:
    turn, ref = valid.turn, valid.turn.ref
    request = RunCallRequest(
        key=CallKey(
            session=ref.session, turn=ref.turn, step=valid.run.place.step, position=valid.run.position
        ),
        tool=valid.tool.name,
        arguments=_as_it_will_run(valid).arguments.value,
        workspace=turn.snapshot.workspace,
        agent=turn.snapshot.agent.name,
        labels=turn.snapshot.labels,
        guarded_paths=permissions.guarded_paths(turn.snapshot),
    )
    try:
        return (await turn.peers.execution(ref.tenant).RunCall(request)).result
    except ResourceExhausted:
        return results.failure("too_large", "The call was not run: its arguments are over 16 MiB.")


async def _expand(valid: _Call) -> ToolResult:
    turn, seq = valid.turn, int(valid.arguments["reference"][1:])
    request = ReadEventsRequest(session=turn.ref.session, after_seq=seq - 1, page_size=1)
    found = (await turn.peers.sessions(turn.ref.tenant).ReadEvents(request)).records
    if seq <= turn.transcript.cleared_through or not found or not found[0].HasField("tool_result"):
        return results.failure("not_found", f"r{seq} is not a tool result of this conversation.")
    output = await turn.text([found[0].tool_result.output])
    return own_tools.piece_of(
        output, int(valid.arguments.get("offset", 0)), turn.transcript.cut_result_characters
    )
