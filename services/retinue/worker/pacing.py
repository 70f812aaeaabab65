"""Takes work from Temporal only as fast as this process gets through it.

A task that has been taken has deadlines, and missing them makes more work. One that waits in Temporal's
queue has none. A fixed number of slots cannot tell a thousand idle model streams from a thousand busy steps,
but the delay of the event loop can.
"""

import asyncio
import threading
import time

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
# So few tasks are not what makes it busy. Each poll that is waiting holds a slot too.
UNPACED_SLOTS = 10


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

    def __init__(self, limit: int, pulse: Pulse) -> None:
        self._limit, self._pulse = limit, pulse
        self._taken, self._counting, self._line = 0, threading.Lock(), asyncio.Lock()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        async with self._line:
            overdue = time.monotonic() + LONGEST_WAIT_SECONDS
            while not self._take(patient=time.monotonic() < overdue):  # noqa: ASYNC110 (calm is no event)
                await asyncio.sleep(BEAT_SECONDS)
        return SlotPermit()

    def try_reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit | None:
        return SlotPermit() if self._take(patient=True) else None

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        pass

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with self._counting:
            self._taken -= 1

    def _take(self, *, patient: bool) -> bool:
        with self._counting:
            limit = min(self._limit, UNPACED_SLOTS) if patient and self._pulse.is_busy() else self._limit
            is_free = self._taken < limit
            self._taken += is_free
        return is_free
