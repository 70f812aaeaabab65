"""Queueing a tenant's messages before they take a connection, if its plan limits turns.

Such messages commit one at a time, under a lock in PostgreSQL. Without the queue, each would hold a
connection while it waits for that lock. The lock alone keeps the quotas exact.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from retinue.runtime.settings import Plan
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.store import Journals
from retinue.sessions.quotas import plans


@asynccontextmanager
async def open_for_message(journals: Journals, tenant: str, session: str) -> AsyncIterator[Journal]:
    """Like `Journals.open`, for a transaction that submits a message."""
    is_queued = False
    if any(map(_limits_turns, journals.settings.plans.values())):
        async with journals.database.connection() as connection:
            is_queued = _limits_turns(await plans.plan_of(connection, tenant, journals.settings))
    place = journals.database.one_at_a_time(tenant) if is_queued else nullcontext()
    async with place, journals.open(tenant, session) as journal:
        yield journal


def _limits_turns(plan: Plan) -> bool:
    return plan.turns_per_day is not None or plan.concurrent_turns is not None
