"""Every workflow, and what runs them."""

from temporalio.worker import UnsandboxedWorkflowRunner

from retinue.worker.workflows.access import AccessRequest
from retinue.worker.workflows.enrichment import Enrichment
from retinue.worker.workflows.purge import PurgeSession
from retinue.worker.workflows.recovery import OverflowRecovery
from retinue.worker.workflows.remembering import BackfillRelations, Reembed, Remember
from retinue.worker.workflows.turn import Turn

WORKFLOWS = (
    Turn,
    OverflowRecovery,
    PurgeSession,
    Enrichment,
    Remember,
    BackfillRelations,
    Reembed,
    AccessRequest,
)
# The SDK's sandbox is built anew for each run. The import contracts and replay tests do its job instead.
RUNNER = UnsandboxedWorkflowRunner()
