"""Stops calling something that keeps failing, for longer after each failure."""

from dataclasses import dataclass

OPENS_AT = 3
FIRST_SECONDS, LONGEST_SECONDS = 2.0, 60.0


@dataclass
class Breaker:
    failures: int = 0
    """In a row."""
    open_until: float = 0

    def is_open(self, now: float) -> bool:
        return now < self.open_until

    def failed(self, now: float) -> None:
        # Calls that were already under way when it opened say nothing new.
        if self.is_open(now):
            return
        self.failures += 1
        if self.failures >= OPENS_AT:
            doublings = min(self.failures - OPENS_AT, 16)
            self.open_until = now + min(FIRST_SECONDS * 2**doublings, LONGEST_SECONDS)

    def succeeded(self) -> None:
        self.failures, self.open_until = 0, 0
