"""Takes work from Temporal only as fast as this process gets through it.

A task that has been taken has deadlines, and missing them makes more work. One that waits in Temporal's
queue has none, and there tenants take turns. A fixed number of slots cannot tell a thousand idle model
streams from a thousand busy steps. Two signs can: the delay of the event loop, and tasks that the SDK has
taken but not yet handed over. It hands them over one at a time, local activities first.
"""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)

BEAT_SECONDS = 0.05
BUSY_SECONDS = 0.03
# However busy the process is with other things, it takes a task this often.
LONGEST_WAIT_SECONDS = 1
# So few tasks are not what makes it busy.
UNPACED_SLOTS = 10
POLLS = 5
# Each open poll holds a slot, and so does the next. Any other unused slot is a task that waits in the SDK.
IDLE_SLOTS = POLLS + 1
MAX_UNUSED_SLOTS = IDLE_SLOTS + 14
BEHIND_SECONDS = 0.4


class Pulse:
    def __init__(self) -> None:
        self._due, self._delay = time.monotonic(), 0.0

    async def run(self) -> None:
        while True:
            self._due = time.monotonic() + BEAT_SECONDS
            await asyncio.sleep(BEAT_SECONDS)
            self._delay = time.monotonic() - self._due

    def is_busy(self) -> bool:
        return max(self._delay, time.monotonic() - self._due) > BUSY_SECONDS


class PacedSlots(CustomSlotSupplier):
    """All but `reserve_slot` is called from Temporal's own threads."""

    def __init__(self, limit: int, pulse: Pulse, gives_way: Callable[[], bool] = lambda: False) -> None:
        self._limit, self._pulse, self._gives_way = limit, pulse, gives_way
        self._taken, self._counting, self._line = 0, threading.Lock(), asyncio.Lock()
        self._unused: set[SlotPermit] = set()
        self._waiting_since: deque[float] = deque()

    def is_behind(self) -> bool:
        with self._counting:
            return bool(self._waiting_since) and time.monotonic() - self._waiting_since[0] > BEHIND_SECONDS

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        async with self._line:
            overdue = time.monotonic() + LONGEST_WAIT_SECONDS
            while not (permit := self._take(patient=time.monotonic() < overdue)):  # noqa: ASYNC110 (calm is no event)
                await asyncio.sleep(BEAT_SECONDS)
        return permit

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return self._take(patient=True)

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        with self._counting:
            self._settle(ctx.permit)

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with self._counting:
            self._taken -= 1
            self._settle(ctx.permit)

    def _take(self, *, patient: bool) -> SlotPermit | None:
        if patient and (self.is_behind() or self._gives_way()):
            return None
        with self._counting:
            limit = min(self._limit, UNPACED_SLOTS) if patient and self._pulse.is_busy() else self._limit
            if self._taken >= limit or len(self._unused) >= MAX_UNUSED_SLOTS:
                return None
            self._taken += 1
            self._unused.add(permit := SlotPermit())
            if len(self._unused) > IDLE_SLOTS:
                self._waiting_since.append(time.monotonic())
        return permit

    def _settle(self, permit: SlotPermit) -> None:
        if permit in self._unused and self._waiting_since:
            self._waiting_since.popleft()
        self._unused.discard(permit)
