"""Sends workflow starts and signals from the outbox to Temporal, after their transaction commits."""

import asyncio
import contextlib

from retinue.core import workflows as names
from retinue.core.errors import NotFound
from retinue.core.scratch import is_scratch
from retinue.core.workflows import SessionRef, TurnRef, workflow_id
from retinue.runtime.background import Background
from retinue.runtime.host import Host
from retinue.runtime.telemetry import traces
from retinue.runtime.temporal.workflows import Workflows
from retinue.sessions.dispatch.store import trace_parent_of
from retinue.sessions.journal import signals
from retinue.sessions.journal.appending import Journal
from retinue.sessions.journal.root_rows import AnyRow
from retinue.sessions.journal.roots import active_agent
from retinue.sessions.journal.store import Journals
from retinue.sessions.turns import store as turn_store


class Dispatcher:
    def __init__(self, host: Host, journals: Journals, background: Background) -> None:
        self._workflows, self._journals, self._background = Workflows(host), journals, background
        self._starting: dict[str, asyncio.Task[None]] = {}

    def committed(self, journal: Journal) -> None:
        # A child's turns are started by its parent's workflow.
        if journal.started_turn and not journal.root.parent:
            ref = TurnRef(journal.tenant, journal.root.id, journal.root.active_turn)
            task = self._background.start(
                self.start_turn(ref, active_agent(journal.root), journal.root.agent_revision)
            )
            self._starting[_turn_workflow_id(ref)] = task
            task.add_done_callback(lambda _: self._starting.pop(_turn_workflow_id(ref)))
        for signal in journal.signals:
            self._background.start(self.send_signal(signal))

    def purged(self, ref: SessionRef) -> None:
        self._background.start(self.start_purge(ref))

    async def start_turn(
        self, ref: TurnRef, agent: str, revision: int | None = None, *, replace: bool = False
    ) -> None:
        attributes = names.turn_attributes(ref, agent)
        parent = await trace_parent_of(self._journals.database, ref.tenant, ref.session)
        memo = {names.REVISIONS_MEMO: {agent: revision}} if parent else None
        with traces.span("start-turn", parent=parent):
            await self._workflows.start(
                names.TURN,
                _turn_workflow_id(ref),
                ref,
                attributes,
                once=not replace,
                replace=replace,
                memo=memo,
                low_priority=is_scratch(ref.session),
            )

    async def start_remember_workflow(self, ref: TurnRef) -> None:
        if is_scratch(ref.session):
            return
        name = workflow_id(names.REMEMBER, ref.session, ref.turn)
        await self._workflows.start(names.REMEMBER, name, ref, names.attributes(ref), once=True)

    async def start_purge(self, ref: SessionRef) -> None:
        name = workflow_id(names.PURGE, ref.session)
        await self._workflows.start(
            names.PURGE, name, ref, names.attributes(ref), low_priority=is_scratch(ref.session)
        )

    async def send_signal(self, signal: AnyRow) -> None:
        ref = TurnRef(signal.tenant, signal.session, signal.turn)
        if starting := self._starting.get(_turn_workflow_id(ref)):
            await asyncio.wait([starting])
        try:
            await self._workflows.signal(_turn_workflow_id(ref), signal.name, signal.argument)
        except NotFound:
            with contextlib.suppress(NotFound):
                if (await self._journals.get(ref.tenant, ref.session)).active_turn == ref.turn:
                    # The workflow has not been started yet, or was terminated. The sweeper handles both.
                    await turn_store.schedule_check(self._journals.database, ref.tenant, ref.session)
                    return
        await signals.mark_sent(self._journals.database, ref.tenant, signal.id)

    async def terminate_turn(self, ref: TurnRef, reason: str) -> None:
        await self._workflows.terminate(_turn_workflow_id(ref), f"sessions ended the turn: {reason}")


def _turn_workflow_id(ref: TurnRef) -> str:
    return workflow_id(names.TURN, ref.session, ref.turn)
