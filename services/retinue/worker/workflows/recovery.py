"""Overflow recovery, a child of the turn: one tier after another, until the request fits."""

from temporalio import workflow

from retinue.core.workflows import workflow_id
from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import Place, Reduce, Reduced
from retinue.worker.workflows.calls import at_length, inherited_attributes

NAME = "overflow-recovery"


@workflow.defn(name=NAME)
class OverflowRecovery:
    @workflow.run
    async def run(self, place: Place) -> list[Reduced]:
        done: list[Reduced] = []
        for number, tier in enumerate(do.TIERS, 1):
            done.append(await at_length(do.REDUCE, Reduce(place, tier), f"tier {number}: {tier}"))
            if done[-1].fits or done[-1].hopeless:
                return done
        return [*done, await at_length(do.LAST_RESORT, place, "last resort")]


async def recover(place: Place) -> Reduced:
    """The last thing that recovery did. The child's result, with every tier, stays in the turn's history."""
    done = await workflow.execute_child_workflow(
        OverflowRecovery.run,
        place,
        id=f"{workflow_id(NAME, place.ref.session, place.ref.turn)}/{place.step}.{place.attempt}",
        task_timeout=workflow.info().task_timeout,
        search_attributes=inherited_attributes(),
        static_summary=f"overflow recovery for model call {place.step}",
    )
    return done[-1]
