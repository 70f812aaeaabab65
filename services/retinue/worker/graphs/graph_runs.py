"""A graph's run as a turn without a model: each round is a reply, and each visit one of its calls."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from retinue.api.common.v1.parts_pb2 import Part, Text, ToolCall
from retinue.api.sessions.v1.agents_pb2 import Agent, GraphNode
from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.turns_pb2 import TurnSnapshot
from retinue.core.definitions.team_tools import ASK_USER, VISIT_NODE
from retinue.core.graphs import planner
from retinue.core.graphs.planner import Finished, VisitId
from retinue.core.journal.records import calls_of, text_of, text_part
from retinue.worker.tools.own_tools import spec
from retinue.worker.turn.signatures import FAILED, LIMIT_REACHED, Ending

_QUICK_GRAPH_BYTES, _QUICK_MESSAGES, _QUICK_MESSAGE_BYTES = 4096, 50, 2**16
VISIT = spec(VISIT_NODE, "", ["node", "visit", "text"], node={}, visit={}, text={}, continues={})


@dataclass(frozen=True)
class Stop:
    reason: str
    message: str


@dataclass(frozen=True)
class PlannedReply:
    parts: list[Part]
    done_node: str = ""


def ending_of(reason: str) -> Ending:
    is_limit = reason in ("max_node_visits", "too_much_text", "too_costly")
    return Ending(LIMIT_REACHED if is_limit else FAILED, reason)


def node_of(graph: Agent, name: str) -> GraphNode:
    return next(node for node in graph.graph.nodes if node.name == name)


def is_visit(turn: TurnSnapshot, tool: str) -> bool:
    return tool == VISIT_NODE and turn.agent.HasField("graph") and not turn.HasField("node")


def is_quick_to_plan(turn: TurnSnapshot, messages: Sequence[Record]) -> bool:
    """Planning goes over every earlier round, and checks each output against its `fits` schemas again."""
    graph = turn.agent.graph
    return (
        not any(edge.fits for edge in graph.edges)
        and graph.ByteSize() <= _QUICK_GRAPH_BYTES
        and len(messages) <= _QUICK_MESSAGES
        and sum(each.ByteSize() for each in messages) <= _QUICK_MESSAGE_BYTES
    )


def next_reply(turn: TurnSnapshot, messages: Sequence[Record]) -> PlannedReply | Stop:
    """`messages` are the turn's so far, with their text inline."""
    given = text_of(messages[0].user_message.parts)
    if turn.HasField("node"):
        return _within_node(turn.node, given, messages[-1])
    rounds, positions = _rounds(messages)
    planned = planner.plan(turn.agent.graph, given, rounds)
    if isinstance(planned, planner.End):
        message = f"{planned.message[:1].upper()}{planned.message[1:]}"
        if planned.reason != "done":
            return Stop(planned.reason, message)
        return PlannedReply([text_part(planned.result)], planned.node)
    visits = [
        _call(
            VISIT_NODE,
            {"node": each.node.name, "visit": each.number, "text": each.text}
            | ({"continues": positions[each.inherits]} if each.inherits else {}),
        )
        for each in planned
    ]
    return PlannedReply(visits)


def _within_node(node: GraphNode, given: str, latest: Record) -> PlannedReply | Stop:
    if latest.HasField("tool_result"):
        result = latest.tool_result
        if result.is_error:
            return Stop(result.reason, result.output.value)
        return PlannedReply([text_part(result.output.value)])
    if node.tool:
        return PlannedReply([_call(node.tool, json.loads(given))])
    return PlannedReply([_call(ASK_USER, {"question": given, "choices": list(node.choices)})])


def _rounds(messages: Sequence[Record]) -> tuple[list[list[Finished]], dict[VisitId, tuple[int, int]]]:
    """What each round gave, and the step and position of each visit."""
    rounds, positions, visits = list[list[Finished]](), {}, []
    for record in messages[1:]:
        if record.HasField("assistant_message"):
            visits = [json.loads(call.arguments.value) for call in calls_of(record.assistant_message.parts)]
            rounds.append([])
        else:
            visit, result = visits[record.position], record.tool_result
            rounds[-1].append(Finished(visit["node"], result.output.value, result.is_error))
            positions[VisitId(visit["node"], visit["visit"])] = (record.step, record.position)
    return rounds, positions


def _call(tool: str, arguments: object) -> Part:
    return Part(
        tool_call=ToolCall(name=tool, arguments=Text(value=json.dumps(arguments, ensure_ascii=False)))
    )
