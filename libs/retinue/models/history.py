"""Arranging messages into strictly alternating runs, and encoding each run only once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from retinue.api.common.v1.parts_pb2 import Part
from retinue.models.model import Message
from retinue.models.presets import Preset

NO_MESSAGE = "(no message)"
"""Stands for a user who said nothing, since providers refuse an empty message."""

# No model has this name, so it is free among the keys of `Message.encoded`.
_SHAPE = "shape"

Encoder = Callable[[str, Preset, Sequence[Message], int], bytes]
"""Gives the wire form of consecutive messages of one role, with the salt for their call ids."""


class Run(NamedTuple):
    messages: list[Message]
    has_calls: bool
    wire: bytes


class _Shape(NamedTuple):
    blank: bool
    call_ids: tuple[str, ...]


def encode_runs(messages: Sequence[Message], model: str, preset: Preset, encoder: Encoder) -> list[Run]:
    """Runs of user and of assistant messages in turn, the first and the last being the user's."""
    runs: list[Run] = []
    used_ids: set[str] = set()
    salt = 0
    for position, (members, call_ids) in enumerate(_alternating(messages)):
        if call_ids:
            # Imported history may use an id twice. The results in the next run take the same salt.
            salt = 0 if used_ids.isdisjoint(call_ids) else position
            used_ids.update(call_ids)
        elif position % 2:
            salt = 0
        # A run is remembered on its last message, beside all else that its wire form depends on.
        memo = members[-1].encoded
        known = memo.get(model)
        if not known or known[0].messages != members or known[1] is not preset or known[2] != salt:
            run = Run(members, bool(call_ids), encoder(model, preset, members, salt))
            known = memo[model] = run, preset, salt
        runs.append(known[0])
    return runs


def parts_of(messages: Sequence[Message], model: str) -> Iterator[tuple[str, Part, bool]]:
    """Each part that says something, with its kind and whether `model` wrote it."""
    for message in messages:
        for part in message.parts:
            kind = part.WhichOneof("kind")
            if kind and (kind != "text" or part.text.value.strip()):
                yield kind, part, message.model == model


def _alternating(messages: Sequence[Message]) -> Iterator[tuple[list[Message], tuple[str, ...]]]:
    role = "user"
    members: list[Message] = []
    call_ids: tuple[str, ...] = ()
    for message in messages:
        more_ids: tuple[str, ...] = ()
        if message.role == "assistant":
            blank, more_ids = message.encoded.get(_SHAPE) or _shape(message)
            if blank:
                continue
        if message.role != role:
            yield members or [Message("user", ())], call_ids
            role, members, call_ids = message.role, [], ()
        members.append(message)
        call_ids += more_ids
    if members:
        yield members, call_ids
    if role == "assistant" or not members:
        yield [Message("user", ())], ()


def _shape(message: Message) -> _Shape:
    parts = list(parts_of([message], ""))
    shape = message.encoded[_SHAPE] = _Shape(
        blank=all(kind in ("thinking", "tool_result") for kind, _, _ in parts),
        call_ids=tuple(part.tool_call.id for kind, part, _ in parts if kind == "tool_call"),
    )
    return shape
