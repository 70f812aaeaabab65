"""How a turn takes a step: an agent calls its model, and a graph plans its next round."""

from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import Place, Step, Terms
from retinue.worker.workflows.calls import at_length, briefly


async def take_step(place: Place, terms: Terms) -> Step:
    if terms.planned:
        return await briefly(do.PLAN_STEP, place, f"plan step {place.step}")
    summary = f"model call {place.step}" + (f" on fallback {place.model}" if place.model else "")
    return await at_length(do.CALL_MODEL, place, summary, tidies_up=True)
