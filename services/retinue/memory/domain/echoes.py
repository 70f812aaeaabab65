"""Taking out of a reply what it only repeats from memory, so that nothing recalled is kept a second time."""

import re
from collections.abc import Iterable, Sequence

from retinue.api.memory.v1.values_pb2 import AUTHOR_AGENT, Message
from retinue.memory.domain.claims import FRAMING
from retinue.memory.domain.terms import stems_of

# The share of a sentence's own words that one recalled line must have.
ECHO_FROM = 0.5
_SENTENCE_END = re.compile(r"(?<=[.!?]\s)|(?<=[\n\u3002\uff01\uff1f])")


def drop_echoes(messages: Sequence[Message], recalled: Iterable[str]) -> None:
    lines = [stems_of(line) for text in recalled for line in text.splitlines() if not line.startswith("<")]
    if not lines:
        return
    asked = FRAMING.union(*(stems_of(each.text) for each in messages if each.author != AUTHOR_AGENT))

    def is_echo(sentence: str) -> bool:
        own = stems_of(sentence) - asked
        return bool(own) and any(len(own & line) >= ECHO_FROM * len(own) for line in lines)

    for reply in (each for each in messages if each.author == AUTHOR_AGENT):
        reply.text = "".join(each for each in _SENTENCE_END.split(reply.text) if not is_echo(each))
