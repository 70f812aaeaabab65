"""Purging the sessions that have been idle for longer than their tenant's plan keeps them."""

import asyncio
import logging
from collections.abc import Sequence

from sqlalchemy import ColumnElement, and_, exists, func, select

from retinue.api.contacts.v1.access_pb2 import ListHeldMessagesRequest
from retinue.api.sessions.v1.sessions_pb2 import SESSION_STATUS_BUSY, SESSION_STATUS_CLOSED
from retinue.clients.peers import Peers
from retinue.core.errors import NotFound, RetinueError
from retinue.core.workflows import SESSION_ATTRIBUTE, SessionRef
from retinue.runtime.database.ageing import older_than
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.dispatcher import Dispatcher
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.store import Journals
from retinue.sessions.purge import store as purge_store
from retinue.sessions.quotas.plans import plan_of
from retinue.sessions.schedules.store import IS_PENDING
from retinue.sessions.tables import announcements, roots, schedules, tombstones
from retinue.sessions.waits.store import has_open_wait

BATCH_SIZE = 20
# Expiry pauses while this many purges are running, so that a backlog does not crowd out turns.
MAX_RUNNING_PURGES = 40
PAUSE_SECONDS = 0.25
log = logging.getLogger(__name__)


class SessionExpiry:
    def __init__(
        self, journals: Journals, dispatcher: Dispatcher, workflows: Workflows, peers: Peers
    ) -> None:
        self._journals, self._database, self._settings = journals, journals.database, journals.settings
        self._dispatcher, self._workflows, self._peers = dispatcher, workflows, peers

    async def sweep(self) -> None:
        tenant = ""
        while tenant := await self._tenant_after(tenant):
            async with self._database.connection() as connection:
                plan = await plan_of(connection, tenant, self._settings)
            days = plan.session_days or self._settings.retention.session_days
            if days is not None and days != "never":
                try:
                    await self._sweep_tenant(tenant, days)
                except RetinueError as error:
                    log.warning("cannot expire the sessions of %s: %s", tenant, error)

    async def _tenant_after(self, tenant: str) -> str:
        async with self._database.connection() as connection:
            found = await connection.scalar(select(func.min(roots.c.tenant)).where(roots.c.tenant > tenant))
        return str(found or "")

    async def _sweep_tenant(self, tenant: str, days: float) -> None:
        idle = select(roots.c.id, roots.c.ordinal, roots.c.channel_type).where(_is_idle(tenant, days))
        after = 0
        while True:
            query = idle.where(roots.c.ordinal > after).order_by(roots.c.ordinal).limit(BATCH_SIZE)
            async with self._database.connection() as connection:
                rows = (await connection.execute(query)).all()
            if not rows:
                return
            after = rows[-1].ordinal
            await self._wait_for_purges()
            busy = await self._with_running_workflow(rows)
            for row in rows:
                if row.id not in busy and not await self._has_held_message(tenant, row):
                    await self._expire(tenant, row.id, days)

    async def _wait_for_purges(self) -> None:
        running = select(func.count()).select_from(tombstones).where(~tombstones.c.erased)
        while True:
            async with self._database.connection() as connection:
                if (await connection.execute(running)).scalar_one() < MAX_RUNNING_PURGES:
                    return
            await asyncio.sleep(PAUSE_SECONDS)

    async def _with_running_workflow(self, rows: Sequence[AnyRow]) -> set[object]:
        """Work that follows a turn, such as storing its memories, still needs the journal."""
        ids = ", ".join(f'"{row.id}"' for row in rows)
        running = await self._workflows.find_running(f"{SESSION_ATTRIBUTE} IN ({ids})", None)
        return {
            pair.value
            for each in running
            for pair in each.typed_search_attributes
            if pair.key.name == SESSION_ATTRIBUTE
        }

    async def _has_held_message(self, tenant: str, row: AnyRow) -> bool:
        if not row.channel_type:
            return False
        request = ListHeldMessagesRequest(session=row.id, page_size=1)
        return bool((await self._peers.access(tenant).ListHeldMessages(request)).messages)

    async def _expire(self, tenant: str, session: str, days: float) -> None:
        still_idle = select(roots.c.id).filter_by(id=session).where(_is_idle(tenant, days))
        try:
            async with self._journals.open(tenant, session) as journal:
                if not await journal.tx.scalar(still_idle):
                    return
                await purge_store.seal_expired(journal)
        except NotFound:
            return
        self._dispatcher.purged(SessionRef(tenant, session))


def _is_idle(tenant: str, days: float) -> ColumnElement[bool]:
    """A session that has queued messages is busy."""
    unannounced = exists().where(announcements.c.tenant == tenant, announcements.c.session == roots.c.id)
    has_schedule = exists().where(schedules.c.tenant == tenant, schedules.c.session == roots.c.id, IS_PENDING)
    return and_(
        roots.c.tenant == tenant,
        roots.c.parent == "",
        roots.c.status != SESSION_STATUS_BUSY,
        older_than(roots.c.update_time, days),
        ~unannounced,
        ~has_open_wait(tenant, roots.c.id),
        ~has_schedule | (roots.c.status == SESSION_STATUS_CLOSED),
    )
