"""The tables of the schema `sessions`. Conversation text is in serialised protos, which can hold NUL."""

from retinue.sessions.tables.accounting import agent_usage, decisions, usage, usage_keys, usage_totals
from retinue.sessions.tables.journal import (
    AGENT_NAME,
    OPEN_CHAT,
    announcements,
    checkpoints,
    manifest_texts,
    manifests,
    records,
    rewinds,
    roots,
    tombstones,
)
from retinue.sessions.tables.revisions import (
    FEEDBACK_OUTCOME,
    agent_drafts,
    agents,
    evaluation_cases,
    evaluations,
    feedback,
    rollouts,
    turn_outcomes,
)
from retinue.sessions.tables.running import TURN_OPEN_WAITS, TURN_ROOT, cleanups, inbox, signals, turns, waits
from retinue.sessions.tables.scheduling import schedule_removals, schedules
from retinue.sessions.tables.schema import SCHEMA, SESSION_KEY, is_scratch, metadata
from retinue.sessions.tables.tenancy import (
    RUNNING_ERASURE,
    erasures,
    sealed_tenants,
    tenant_tombstones,
    tenants,
)

__all__ = [
    "AGENT_NAME",
    "FEEDBACK_OUTCOME",
    "OPEN_CHAT",
    "RUNNING_ERASURE",
    "SCHEMA",
    "SESSION_KEY",
    "TURN_OPEN_WAITS",
    "TURN_ROOT",
    "agent_drafts",
    "agent_usage",
    "agents",
    "announcements",
    "checkpoints",
    "cleanups",
    "decisions",
    "erasures",
    "evaluation_cases",
    "evaluations",
    "feedback",
    "inbox",
    "is_scratch",
    "manifest_texts",
    "manifests",
    "metadata",
    "records",
    "rewinds",
    "rollouts",
    "roots",
    "schedule_removals",
    "schedules",
    "sealed_tenants",
    "signals",
    "tenant_tombstones",
    "tenants",
    "tombstones",
    "turn_outcomes",
    "turns",
    "usage",
    "usage_keys",
    "usage_totals",
    "waits",
]
