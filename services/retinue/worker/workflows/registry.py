"""Every workflow, and the sandbox that they run in."""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from retinue.worker.workflows.purge import PurgeSession
from retinue.worker.workflows.recovery import OverflowRecovery
from retinue.worker.workflows.turn import Turn

WORKFLOWS = (Turn, OverflowRecovery, PurgeSession)
# These modules keep no state, so they need not be imported anew for each run.
RUNNER = SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules("retinue"))
