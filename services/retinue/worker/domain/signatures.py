"""The activities that workflows may call, and the values that pass between them.

All of it is written to Temporal's histories: no field may hold conversation text, and a new field needs a
default, so that running workflows replay.
"""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from retinue.core.workflows import AccessRef, Backfill, CommitRef, SessionRef, TurnRef

In = TypeVar("In")
Out = TypeVar("Out")

COMPLETED, CANCELLED, LIMIT_REACHED, FAILED = "completed", "cancelled", "limit_reached", "failed"
APPROVAL, ANSWER, CLIENT_TOOL = "approval", "answer", "client_tool"
PARENT_ENDED = "parent_ended"
COMPACTION, RECOVERY = "compaction", "recovery"
TIERS = ("forced_compaction", "cut_tool_results", "stub_media", "minimal_blocks")
# The position of the approval to compress a turn, which is not one of a reply's calls.
COMPRESSION = -1


@dataclass(frozen=True)
class Signature(Generic[In, Out]):
    name: str
    argument: type[In]
    result: type[Out]


@dataclass(frozen=True)
class Ending:
    status: str
    reason: str


@dataclass(frozen=True)
class Terms:
    """What the workflow itself needs of the turn's snapshot."""

    models: int
    wall_seconds: float
    retry_seconds: float
    ending: Ending | None = None
    """Why the turn is over before its first step."""
    agent: str = ""
    planned: bool = False
    """Whether a graph takes the steps, not a model."""
    children_at_once: int = 1


@dataclass(frozen=True)
class Place:
    """Where a turn stands."""

    ref: TurnRef
    step: int
    head: int
    """The journal has at least this many records, which tells a worker whether its copy is behind."""
    model: int = 0
    """0 is the agent's model, and 1 its first fallback."""
    attempt: int = 0


@dataclass(frozen=True)
class CallRef:
    position: int
    tool: str
    """The name of an offered tool, or `unknown tool`: what else a model may write is conversation text."""
    in_order: bool
    quick: bool = False
    """Whether to give it a moment as a local activity first."""
    starts_child: bool = False


@dataclass(frozen=True)
class Setback:
    kind: str
    reason: str
    retry_after: float = 0


@dataclass(frozen=True)
class Step:
    """What came of trying a model call. With none of calls, ending, setback and needs, the model goes on."""

    head: int
    attempt: int = 0
    calls: list[CallRef] = field(default_factory=list)
    ending: Ending | None = None
    setback: Setback | None = None
    needs: str = ""
    """COMPACTION or RECOVERY, before the call is tried again."""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True)
class ToolRun:
    place: Place
    position: int
    woken: bool = False
    seconds: float = 0
    """How long to wait for the tool before answering `running`; 0 means until it ends."""


@dataclass(frozen=True)
class Child:
    ref: TurnRef
    agent: str
    summary: str


@dataclass(frozen=True)
class ToolOutcome:
    head: int
    waits_for: str = ""
    error: str = ""
    running: bool = False
    child: Child | None = None
    """A turn to run, before the call is tried again."""
    terms: Terms | None = None
    """After a handoff, the new agent's."""


@dataclass(frozen=True)
class Reduce:
    place: Place
    reduction: str


@dataclass(frozen=True)
class Reduced:
    reduction: str
    head: int
    applied: bool
    tokens_before: int
    tokens_after: int
    fits: bool
    hopeless: bool = False
    """No reduction can make it fit, which the next try at the model call will report."""
    waits_for: str = ""
    ending: Ending | None = None


@dataclass(frozen=True)
class End:
    place: Place
    ending: Ending


@dataclass(frozen=True)
class Ended:
    commit: str = ""
    message_fallback: str = ""
    to_enrich: CommitRef | None = None
    to_remember: TurnRef | None = None
    keep_first: bool = False
    """Whether the turn tries to keep its messages itself, which may leave a child nothing to do."""


@dataclass(frozen=True)
class Kept:
    """What is left for a model to do with a turn whose messages memory has."""

    may_answer: bool = False
    worth_distilling: bool = False


@dataclass(frozen=True)
class ToRemember(TurnRef):
    kept: Kept | None = None
    """None until memory has the turn's messages."""


@dataclass(frozen=True)
class WriteNote:
    ref: CommitRef
    with_model: bool


@dataclass(frozen=True)
class Access:
    state: str
    seconds_left: float


@dataclass(frozen=True)
class Purge:
    ref: SessionRef
    phase: str


BEGIN_TURN = Signature("begin-turn", TurnRef, Terms)
CALL_MODEL = Signature("call-model", Place, Step)
PLAN_STEP = Signature("plan-step", Place, Step)
RUN_TOOL = Signature("run-tool", ToolRun, ToolOutcome)
REDUCE = Signature("reduce-context", Reduce, Reduced)
LAST_RESORT = Signature("last-resort", Place, Reduced)
END_TURN = Signature("end-turn", End, Ended)
WRITE_NOTE = Signature("write-note", WriteNote, str)
REVIEW_ACCESS = Signature("review-access", AccessRef, Access)
KEEP_TURN = Signature("keep-turn", TurnRef, Kept)
READ_ANSWER = Signature("read-answer", TurnRef, str)
DISTIL = Signature("distil", TurnRef, int)
BACKFILL_BATCH = Signature("backfill-batch", Backfill, str)
REEMBED_BATCH = Signature("reembed-batch", str, int)
PURGE = Signature("purge", Purge, str)
