"""A record that the model may be shown, with its estimate kept from step to step."""

from dataclasses import dataclass

from retinue.api.sessions.v1.manifests_pb2 import Origin
from retinue.core.context import Candidate
from retinue.models.model import Message
from retinue.models.rendering import Reductions, Shown
from retinue.worker.domain.context.estimates import media_tokens, message_tokens


@dataclass(eq=False, kw_only=True)
class Entry(Shown):
    ordinal: int
    """Entries of one kind are neighbours in the journal if theirs follow one another."""
    group: str
    size: int
    media_tokens: int = 0
    """As of the last `candidate`."""
    _measured: tuple[Message, ...] | None = None
    _candidate: Candidate | None = None

    def candidate(self, reductions: Reductions, origin: Origin.ValueType, required: bool) -> Candidate:
        messages, known = self.messages(reductions), self._candidate
        if (
            known is None
            or messages is not self._measured
            or (known.origin, known.required) != (origin, required)
        ):
            text = "\n".join(
                part.text.value or part.tool_result.output.value for each in messages for part in each.parts
            )
            trust, tokens = self.record.provenance.trust, message_tokens(messages)
            known = self._candidate = Candidate(
                f"r{self.seq}", origin, trust, tokens, required, self.group, text
            )
            self._measured, self.media_tokens = messages, media_tokens(messages)
        return known
