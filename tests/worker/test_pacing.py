import asyncio
import time

from retinue.worker.pacing import UNPACED_SLOTS, PacedSlots, Pulse


class Told:
    busy = False

    def is_busy(self):
        return self.busy


def take_all(slots):
    return len(list(iter(lambda: slots.try_reserve_slot(None), None)))


async def test_a_busy_worker_takes_only_a_few_tasks_and_is_never_starved():
    pulse = Told()
    slots, pulse.busy = PacedSlots(30, pulse), True
    assert take_all(slots) == UNPACED_SLOTS
    await slots.reserve_slot(None)
    pulse.busy = False
    assert take_all(slots) == 30 - UNPACED_SLOTS - 1
    waiting = asyncio.create_task(slots.reserve_slot(None))
    await asyncio.sleep(0)
    assert not waiting.done()
    slots.release_slot(None)
    await waiting


async def test_a_blocked_event_loop_counts_as_busy():
    pulse = Pulse()
    beating = asyncio.create_task(pulse.run())
    await asyncio.sleep(0)
    time.sleep(0.1)
    assert pulse.is_busy()
    beating.cancel()
