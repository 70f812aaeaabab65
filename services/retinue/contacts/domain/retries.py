"""Whether and when a delivery is tried again."""

SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 300.0
# These refuse the delivery itself. Any other answer may come from a receiver that is being mended.
_FINAL_STATUSES = (400, 410, 413, 422)


def pause_after(status: int, retry_after: str, age_seconds: float, retry_seconds: float) -> float | None:
    """None to give up. `status` is 0 if there was no answer."""
    if status in _FINAL_STATUSES or age_seconds >= retry_seconds:
        return None
    asked = int(retry_after[:9]) if retry_after.isdecimal() else 0
    return min(max(SHORTEST_PAUSE, age_seconds / 4, asked), LONGEST_PAUSE)
