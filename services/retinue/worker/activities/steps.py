"""Opening an attempt at a step, whether a model or a graph takes it."""

from dataclasses import replace

from retinue.api.sessions.v1.turns_pb2 import BeginStepRequest
from retinue.worker.activities.journals import OpenTurn
from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import Ending, Place, Step


async def begin_step(turn: OpenTurn, place: Place, *, leaves_steering: bool = False) -> Place | Step:
    """The attempt, which is 0 if the step has its reply already; or why the turn ends instead."""
    request = BeginStepRequest(key=turn.key, step=place.step, leaves_steering=leaves_steering)
    begun = await turn.peers.turns(place.ref.tenant).BeginStep(request)
    if begun.cancel_reason:
        return Step(begun.head_seq, ending=Ending(do.CANCELLED, begun.cancel_reason))
    if begun.out_of_tokens:
        quota = "cost_quota" if begun.out_of_cost else "token_quota"
        return Step(begun.head_seq, ending=Ending(do.LIMIT_REACHED, quota))
    await turn.catch_up(begun.head_seq)
    return replace(place, attempt=begun.attempt)
