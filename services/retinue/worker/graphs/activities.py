"""The activity that plans a graph's next round, and the tool handler that visits a node."""

from retinue.api.common.v1.parts_pb2 import STOP_REASON_FINISHED, Usage
from retinue.api.sessions.v1.journal_pb2 import ModelFailed, Record
from retinue.api.sessions.v1.sessions_pb2 import Errand
from retinue.api.sessions.v1.turns_pb2 import StartChildRequest
from retinue.models.model import Reply
from retinue.runtime.isolation.pool import TooCostly, run_limited
from retinue.worker.graphs import graph_runs
from retinue.worker.journal.cache import Journals, OpenTurn
from retinue.worker.model import replies
from retinue.worker.teams.activities import start_child
from retinue.worker.tools.handlers import HandlerResult, ValidCall
from retinue.worker.turn.signatures import COMPLETED, Ending, StepResult, TurnCursor
from retinue.worker.turn.steps import begin_step


async def plan_step(journals: Journals, cursor: TurnCursor) -> StepResult:
    turn = await journals.open(cursor.ref, cursor.head)
    begun = await begin_step(turn, cursor, leaves_steering=True)
    if isinstance(begun, StepResult):
        return begun
    if not begun.already_answered and (stop := await _reply(turn, begun.cursor)):
        return StepResult(turn.transcript.head, ending=graph_runs.ending_of(stop.reason))
    calls = replies.refs_of(turn.snapshot, turn.log.calls)
    return StepResult(
        turn.transcript.head, calls=calls, ending=None if calls else Ending(COMPLETED, "answered")
    )


async def _reply(turn: OpenTurn, cursor: TurnCursor) -> graph_runs.Stop | None:
    await turn.fetch_payloads()
    messages = [each.record for each in turn.transcript.entries if each.seq > turn.log.started.seq]
    is_quick = graph_runs.is_quick_to_plan(turn.snapshot, messages)
    try:
        planned = await run_limited(
            turn.ref.tenant, graph_runs.next_reply, turn.snapshot, messages, is_quick=is_quick
        )
    except TooCostly as error:
        advice = "simplify the schemas under `fits`, or shorten the nodes' outputs"
        planned = graph_runs.Stop("too_costly", f"Planning the round takes more than {error.limit}; {advice}")
    if isinstance(planned, graph_runs.Stop):
        failed = ModelFailed(kind="fatal", attempt=cursor.attempt, **vars(planned))
        await turn.append(cursor.step, [Record(model_failed=failed)])
        return planned
    reply = Reply(planned.parts, Usage(), STOP_REASON_FINISHED)
    message = replies.unchecked_message_of(reply, cursor, turn.transcript.call_ids)
    message.done_node = planned.done_node
    await turn.append(cursor.step, [Record(assistant_message=message)])
    return None


async def visit_node(valid: ValidCall) -> HandlerResult:
    snapshot, given = valid.turn.snapshot, valid.arguments
    graph, may_delegate = snapshot.agent, snapshot.errand.may_delegate or not snapshot.HasField("errand")
    node = graph_runs.node_of(graph, given["node"])
    request = StartChildRequest(
        errand=Errand(node=node.name, visit=given["visit"], may_delegate=may_delegate),
        agent=node.agent or (f"{graph.name}@{graph.revision}" if graph.revision else graph.name),
        task=given["text"],
        knowledge_seqs=[each.seq for each in valid.turn.transcript.knowledge if node.agent],
    )
    if "continues" in given:
        request.continues.step, request.continues.position = given["continues"]
    return await start_child(valid, request, f"node {node.name}, visit {given['visit']}")
