"""Whether a statement becomes an item, and what it does to the items that are there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from retinue.api.memory.v1 import values_pb2 as pb
from retinue.memory.domain.terms import stems_of, words_of

WEIGHTS = {pb.BASIS_INFERRED: 0.7, pb.BASIS_REPORTED: 0.9, pb.BASIS_CONFIRMED: 1.0}
PROFILE_KINDS = (
    pb.ITEM_KIND_PROFILE,
    pb.ITEM_KIND_PREFERENCE,
    pb.ITEM_KIND_CONSTRAINT,
    pb.ITEM_KIND_INSTRUCTION,
)
# These steer later turns, so only the guardian's own words can make one. Only these can conflict.
PERSONAL_KINDS = (*PROFILE_KINDS, pb.ITEM_KIND_STYLE)
DEFAULT_CONFIDENCE, DEFAULT_IMPORTANCE = 0.8, 0.5
# Words with which a statement is framed, whoever said what it states.
FRAMING = stems_of("user prefer preference like love want favourite favorite always usually")


@dataclass(frozen=True)
class Offer:
    """A claim on its way in."""

    claim: pb.Claim
    scope: str
    basis: pb.Basis.ValueType
    time: datetime
    segments: Sequence[int] = ()

    @property
    def kind(self) -> pb.ItemKind.ValueType:
        return self.claim.kind or pb.ITEM_KIND_FACT


class Action(Enum):
    ADD = auto()
    STRENGTHEN = auto()
    IGNORE = auto()
    SUPERSEDE = auto()
    BACKDATE = auto()
    """It is older than the item that it would supersede, so it goes straight into history."""
    ASK = auto()
    OVERRIDE = auto()
    """It hides the other item within its own scope, and leaves that item as it is."""


def basis_of(claim: pb.Claim, guardians: set[str], replies: set[str]) -> pb.Basis.ValueType | None:
    """From the stems of what was said; None if that does not bear the claim out.

    A reply may repeat what a tool returned, so what a claim takes from one counts against it.
    """
    stems = stems_of(claim.statement) - FRAMING
    told, echoed = len(stems & guardians), len(stems & replies - guardians)
    if told > 2 * echoed:
        return pb.BASIS_REPORTED
    return pb.BASIS_INFERRED if echoed and claim.kind not in PERSONAL_KINDS else None


def decide(offer: Offer, rivals: Iterable[pb.Item], *, may_ask: bool) -> tuple[Action, pb.Item | None]:
    """`rivals` are the unsuperseded items that share the offer's statement or subject, or that it names."""
    rival, bearing = _compare(offer, sorted(rivals, key=lambda item: item.scope != offer.scope))
    if rival is None or bearing == pb.BEARING_COMPLEMENTS:
        return Action.ADD, None
    if rival.scope != offer.scope:
        return Action.OVERRIDE, rival
    if bearing == pb.BEARING_SAME:
        # An agent that repeats what it recalled has learned nothing.
        return Action.IGNORE if offer.basis == pb.BASIS_INFERRED else Action.STRENGTHEN, rival
    outweighed = offer.basis < rival.basis
    if outweighed and offer.basis == pb.BASIS_INFERRED:
        return Action.ADD, None
    if bearing == pb.BEARING_UPDATES or (bearing == pb.BEARING_CONTRADICTS and not outweighed):
        late = offer.time < rival.valid_from.ToDatetime(offer.time.tzinfo)
        return Action.BACKDATE if late else Action.SUPERSEDE, rival
    if may_ask and offer.kind in PERSONAL_KINDS and rival.kind in PERSONAL_KINDS:
        return Action.ASK, rival
    return Action.ADD, None


def strengthened(confidence: float, more: float) -> float:
    """Two tellings are wrong only if both are."""
    return 1 - (1 - confidence) * (1 - more)


def wording(text: str) -> str:
    return " ".join(words_of(text))


def _compare(offer: Offer, rivals: Sequence[pb.Item]) -> tuple[pb.Item | None, pb.Bearing.ValueType]:
    claim = offer.claim
    for item in rivals:
        if item.scope == offer.scope and wording(item.statement) == wording(claim.statement):
            return item, pb.BEARING_SAME
    for item in rivals:
        holds = item.status == pb.ITEM_STATUS_ACTIVE or claim.bearing == pb.BEARING_SAME
        if item.id == claim.related_item and claim.bearing and holds:
            return item, claim.bearing
    for item in rivals:
        same_subject = wording(item.subject) == wording(claim.subject) != ""
        if same_subject and item.kind == offer.kind and item.status == pb.ITEM_STATUS_ACTIVE:
            return item, pb.BEARING_AMBIGUOUS
    return None, pb.BEARING_UNSPECIFIED
