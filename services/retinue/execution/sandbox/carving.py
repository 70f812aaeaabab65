"""Allowing a folder but for some of what it holds, with rules that can only allow."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path


def carve(paths: Iterable[Path], holes: Sequence[Path]) -> Iterator[Path]:
    """Replace each folder on the way to a hole by its other entries. All paths are real."""
    for path in paths:
        inside = [hole for hole in holes if hole.parts[: len(path.parts)] == path.parts]
        if not inside:
            yield path
        elif path not in inside:
            with suppress(OSError):
                yield from carve(list(path.iterdir()), inside)
