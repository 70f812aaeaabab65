"""How a turn runs one tool call."""

from dataclasses import replace

from retinue.worker.domain import signatures as do
from retinue.worker.domain.signatures import CallRef, ToolOutcome, ToolRun
from retinue.worker.workflows.calls import at_length, briefly

# Most calls are over in less time than a trip through Temporal's queues takes. A cancel waits this long.
MOMENT_SECONDS = 0.25


async def run_tool(run: ToolRun, call: CallRef) -> ToolOutcome:
    """A call that outlasts its moment goes on in execution, and an ordinary activity attaches to it."""
    if call.quick:
        outcome = await briefly(do.RUN_TOOL, replace(run, seconds=MOMENT_SECONDS), call.tool)
        if not outcome.running:
            return outcome
    return await at_length(do.RUN_TOOL, run, call.tool)
