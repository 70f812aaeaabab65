"""Holding a tenant to its plan. An installation with no plans pays nothing for this."""

from datetime import UTC, datetime

from sqlalchemy import func, select

from retinue.api.sessions.v1.journal_pb2 import Record
from retinue.api.sessions.v1.sessions_pb2 import TurnOptions
from retinue.runtime.settings import Plan
from retinue.sessions.domain import quotas
from retinue.sessions.store import tenants, usage
from retinue.sessions.store.journals import Journal


async def admit(journal: Journal, message: Record, options: TurnOptions) -> None:
    plan = await _plan_of(journal)
    quotas.check_features(plan, message, options)
    if {plan.turns_per_day, plan.tokens_per_day, plan.concurrent_turns} != {None}:
        # Until this commits, so that messages to different sessions cannot all take the last place.
        await journal.tx.execute(
            select(func.pg_advisory_xact_lock(func.hashtextextended(f"quota {journal.tenant}", 0)))
        )
        spent = await usage.spent_today(journal.tx, journal.tenant)
        quotas.check_quotas(plan, spent, datetime.now(UTC), starts_a_turn=not journal.root.active_turn)
    journal.accepted += 1


async def is_out_of_tokens(journal: Journal) -> bool:
    limit = (await _plan_of(journal)).tokens_per_day
    return limit is not None and (await usage.spent_today(journal.tx, journal.tenant)).tokens >= limit


async def _plan_of(journal: Journal) -> Plan:
    plans = journal.plans
    name = (await tenants.get(journal.tx, journal.tenant)).plan if plans else ""
    return plans.get(name) or plans.get(quotas.DEFAULT_PLAN) or Plan()
