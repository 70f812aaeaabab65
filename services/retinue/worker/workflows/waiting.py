"""A turn's waits for people and callers: what wakes them, how they show, and the clock that they stop."""

import asyncio
import contextlib

from temporalio import workflow
from temporalio.common import SearchAttributeKey
from temporalio.exceptions import FailureError

from retinue.core.workflows import AGENT_ATTRIBUTE, CHILD_WAITS_SIGNAL, STATE_ATTRIBUTE
from retinue.worker.domain.progress import Progress
from retinue.worker.domain.signatures import CLIENT_TOOL

_STATE = SearchAttributeKey.for_keyword(STATE_ATTRIBUTE)


def show_state(state: str, details: str = "") -> None:
    workflow.upsert_search_attributes([_STATE.value_set(state)])
    workflow.set_current_details(details)


def show_agent(agent: str) -> None:
    workflow.upsert_search_attributes([SearchAttributeKey.for_keyword(AGENT_ATTRIBUTE).value_set(agent)])


class Waiting:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._open: dict[str, str] = {}
        self._answered: set[str] = set()
        self._charged_until = workflow.info().workflow_start_time.timestamp()
        self._telling: asyncio.Task[None] | None = None
        self._told = ""

    def wake(self, place: str) -> None:
        self._answered.add(place)

    def child_waits(self, child: str, what: str) -> None:
        """With no `what`, it has stopped waiting."""
        if self._open.get(child, "") != what:
            self.charge()
            self._open[child] = what
            self._open = {place: each for place, each in self._open.items() if each}
            self._show()

    async def until_answered(self, place: str, what: str) -> None:
        self.charge()
        self._open[place] = what
        self._show()
        try:
            await workflow.wait_condition(lambda: place in self._answered)
        finally:
            self.charge()
            del self._open[place]
        self._answered.remove(place)
        self._show()

    async def until_time_is_up(self, seconds: float) -> None:
        while True:
            await workflow.wait_condition(lambda: not self._for_a_person())
            self.charge()
            try:
                left = max(seconds - self._progress.seconds_charged, 0.001)
                await workflow.wait_condition(
                    self._for_a_person, timeout=left, timeout_summary="wall time limit"
                )
            except TimeoutError:
                return

    def charge(self) -> None:
        if not self._for_a_person():
            self._progress.seconds_charged += workflow.time() - self._charged_until
        self._charged_until = workflow.time()

    def _for_a_person(self) -> bool:
        return any(what != CLIENT_TOOL for what in self._open.values())

    def _show(self) -> None:
        details = "; ".join(f"waiting for {what} of call {place}" for place, what in self._open.items())
        show_state(next((f"waiting_for_{what}" for what in self._open.values()), "running"), details)
        if (parent := workflow.info().parent) and (self._telling is None or self._telling.done()):
            self._telling = asyncio.create_task(self._tell(parent.workflow_id))

    async def _tell(self, parent: str) -> None:
        """One signal at a time, so that they arrive in order."""
        while (what := min(self._open.values(), default="")) != self._told:
            self._told = what
            with contextlib.suppress(FailureError):
                await workflow.get_external_workflow_handle(parent).signal(
                    CHILD_WAITS_SIGNAL, args=[workflow.info().workflow_id, what]
                )
