"""The ways in which a workflow runs an activity, and what it hands down to a child."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy, TypedSearchAttributes

from retinue.core.workflows import SEARCH_ATTRIBUTES, STATE_ATTRIBUTE
from retinue.worker.domain.signatures import In, Out, Signature

# An activity fails for good only by saying so. Anything else is an outage, and is waited out.
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.2), maximum_interval=timedelta(seconds=2))
# How soon another worker takes over from a dead one.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)


async def briefly(signature: Signature[In, Out], argument: In, summary: str) -> Out:
    """For bookkeeping: a local activity, which saves the trip through Temporal's queues."""
    result: Out = await workflow.execute_local_activity(
        signature.name,
        argument,
        result_type=signature.result,
        start_to_close_timeout=timedelta(minutes=2),
        retry_policy=_RETRIES,
        local_retry_threshold=timedelta(seconds=1),
        summary=summary,
    )
    return result


async def at_length(
    signature: Signature[In, Out], argument: In, summary: str, *, tidies_up: bool = False
) -> Out:
    """For what may be long, must be cancellable and should show as pending. It keeps its own time limits."""
    return await _queued(signature, argument, summary, _RETRIES, tidies_up)


async def at_leisure(signature: Signature[In, Out], argument: In, summary: str, tries: int = 0) -> Out:
    """For what nobody waits for. With 0 `tries`, an outage is waited out."""
    retries = RetryPolicy(maximum_attempts=tries, maximum_interval=timedelta(seconds=10))
    return await _queued(signature, argument, summary, retries, tidies_up=False)


async def _queued(
    signature: Signature[In, Out], argument: In, summary: str, retries: RetryPolicy, tidies_up: bool
) -> Out:
    kinds = workflow.ActivityCancellationType
    result: Out = await workflow.execute_activity(
        signature.name,
        argument,
        result_type=signature.result,
        start_to_close_timeout=timedelta(days=366),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=retries,
        cancellation_type=kinds.WAIT_CANCELLATION_COMPLETED if tidies_up else kinds.TRY_CANCEL,
        summary=summary,
    )
    return result


def inherited_attributes() -> TypedSearchAttributes:
    names = set(SEARCH_ATTRIBUTES) - {STATE_ATTRIBUTE}
    return TypedSearchAttributes(
        [pair for pair in workflow.info().typed_search_attributes if pair.key.name in names]
    )
