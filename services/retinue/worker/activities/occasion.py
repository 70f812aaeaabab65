"""What a source of runtime blocks is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from retinue.core.context import Facts
from retinue.runtime.settings import Settings
from retinue.worker.activities.journals import OpenTurn
from retinue.worker.domain.context.blocks import Block


@dataclass(frozen=True)
class Occasion:
    turn: OpenTurn
    facts: Facts
    standing: Sequence[Block]
    """The blocks that the turn already has; none before its first request."""
    settings: Settings
    room: Callable[[], int]
    """The tokens that the request has free, after the sources that came before."""
