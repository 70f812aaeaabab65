"""Replaces turn workflows that can go no further, as after Temporal is restored to an earlier moment.

A restore loses signals that the outbox counts as delivered. Sending them again is not enough: a worker may
have cached the workflow's later state, and would continue the restored history from there. A new run is in
no cache, and catches up with the journal. The search starts from Temporal's list, since a turn that has
ended has no row to start from.
"""

import logging
import time
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Interval, Text, any_, bindparam, exists, func, select
from sqlalchemy.dialects.postgresql import ARRAY

from retinue.core import workflows as names
from retinue.core.journal.wait_kinds import APPROVAL, CLIENT_TOOL, QUESTION
from retinue.core.workflows import TurnRef, workflow_id
from retinue.runtime.background import Background
from retinue.runtime.database.connections import Database
from retinue.runtime.temporal.stalls import Standstill
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.dispatcher import Dispatcher
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.tables import TURN_OPEN_WAITS, TURN_ROOT, roots, signals, turns, waits
from retinue.sessions.turns import restores

# One page is checked after each pause, so the cost stays the same however many turns are open.
PAGE_SIZE, PAUSE_SECONDS = 500, 5
_KIND_OF_STATE = {
    "waiting_for_approval": APPROVAL,
    "waiting_for_answer": QUESTION,
    "waiting_for_client_tool": CLIENT_TOOL,
}
_has_signal = exists().where(signals.c.tenant == turns.c.tenant, signals.c.session == turns.c.session)
_OPEN_TURNS = (
    select(
        *turns.c["tenant", "session", "turn", "agent"],
        func.array(select(waits.c.kind).where(TURN_OPEN_WAITS).scalar_subquery()).label("open_kinds"),
        _has_signal.label("has_signal"),
        (roots.c.update_time < func.now() - bindparam("silence", type_=Interval)).label("is_silent"),
        restores.is_restored(turns),
    )
    .join(roots, TURN_ROOT)
    .where(turns.c.tenant == any_(bindparam("tenants", type_=ARRAY(Text))))
    .where(turns.c.session == any_(bindparam("sessions", type_=ARRAY(Text))))
)
log = logging.getLogger(__name__)


class Reconciler:
    def __init__(
        self, database: Database, workflows: Workflows, dispatcher: Dispatcher, replace_seconds: float
    ) -> None:
        self._database, self._workflows, self._dispatcher = database, workflows, dispatcher
        self._replace_seconds = replace_seconds
        self._page_token: bytes | None = None

    def start(self, background: Background) -> None:
        background.repeat(self._check_next_page, PAUSE_SECONDS)

    async def _check_next_page(self) -> None:
        # A token that Temporal refuses is not used again.
        token, self._page_token = self._page_token, None
        states, self._page_token = await self._workflows.list_turns(PAGE_SIZE, token)
        rows = await self._open_turns(states) if states else {}
        for ref, state in states.items():
            if _may_be_behind(state, rows.get(ref)):
                await self._check(ref)

    async def _check(self, ref: TurnRef) -> None:
        name = workflow_id(names.TURN, ref.session, ref.turn)
        standstill = await self._workflows.standstill(name)
        if standstill is None or not self._is_final(standstill):
            return
        # The list lags behind. Only a row that is read while the workflow stands still is evidence.
        row = (await self._open_turns([ref])).get(ref)
        if not _may_be_behind(standstill.state, row) or await self._workflows.standstill(name) != standstill:
            return
        if row is None:
            await self._dispatcher.terminate_turn(ref, "the journal has its end")
        else:
            log.warning("the workflow %s can go no further, so a new one goes on from the journal", name)
            await self._dispatcher.start_turn(ref, row.agent, replace=True)

    def _is_final(self, standstill: Standstill) -> bool:
        """A wait can be checked against the journal. Any other standstill must have lasted."""
        if standstill.state in _KIND_OF_STATE and standstill.can_replay:
            return True
        return not standstill.is_sleeping and time.time() - standstill.since >= self._replace_seconds

    async def _open_turns(self, refs: Collection[TurnRef]) -> dict[TurnRef, AnyRow]:
        keys = dict(tenants=list({ref.tenant for ref in refs}), sessions=[ref.session for ref in refs])
        async with self._database.connection() as connection:
            rows = await connection.execute(
                _OPEN_TURNS, keys | {"silence": timedelta(seconds=self._replace_seconds)}
            )
        return {TurnRef(row.tenant, row.session, row.turn): row for row in rows}


def _may_be_behind(state: str, row: AnyRow | None) -> bool:
    """`state` is what a running workflow shows, and `row` is None if its turn has ended."""
    if row is None:
        return True
    # A turn from a restored database must not run again. The sweeper ends it.
    if row.restored:
        return False
    if state in _KIND_OF_STATE:
        return _KIND_OF_STATE[state] not in row.open_kinds and not row.has_signal
    return bool(row.is_silent)
