"""Which lines of a file a session has seen, so that it overwrites nothing unread."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    digest: str
    """Of the file's bytes when it was read."""
    lines: tuple[tuple[int, int], ...]
    """Sorted, disjoint ranges of line numbers, from 1 and inclusive."""
