"""Token estimates that need no tokenizer and err on the high side."""

import math
import re
import string
from collections.abc import Iterable

from retinue.api.common.v1.parts_pb2 import Blob, Part
from retinue.core.records import blobs_of
from retinue.models.attachments import PDF, is_textual
from retinue.models.model import Message

MESSAGE_TOKENS = 5
CALL_TOKENS = 20
# The most that the large providers charge for one picture at their usual resolution.
IMAGE_TOKENS = 1600
PDF_PAGE_TOKENS = 2500
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")
_PDF_PAGE_BYTES = 50_000


def _byte_class(byte: int) -> int:
    kinds = {
        "a": string.ascii_lowercase,
        "A": string.ascii_uppercase,
        "0": string.digits,
        " ": " ",
        ".": string.punctuation,
    }
    return ord(
        "u" if byte > 127 else next((name for name, members in kinds.items() if chr(byte) in members), "n")
    )


_CLASSES = bytes(map(_byte_class, range(256)))
# Tokenizers merge the letters of a word, but split at digits, signs and changes of case.
_WEIGHTS = {
    b"a": 0.22,
    b"A": 0.4,
    b"0": 1.0,
    b" ": 0.1,
    b".": 0.75,
    b"n": 1.0,
    b"u": 0.7,
    b"aA": 1.2,
    b"0a": 0.8,
    b"0A": 0.8,
    b" a ": 0.7,
}


def text_tokens(text: str) -> int:
    classes = text.encode().translate(_CLASSES)
    return math.ceil(sum(classes.count(pattern) * weight for pattern, weight in _WEIGHTS.items()))


def message_tokens(messages: Iterable[Message]) -> int:
    return sum(MESSAGE_TOKENS + sum(map(_part_tokens, message.parts)) for message in messages)


def media_tokens(messages: Iterable[Message]) -> int:
    """The part of `message_tokens` that is images and PDFs."""
    blobs = (blob for message in messages for blob in blobs_of(message.parts))
    return sum(_blob_tokens(blob) for blob in blobs if not is_textual(blob))


def characters_for(text: str, tokens: int) -> int:
    """About how much of `text` makes `tokens`."""
    return len(text) * tokens // max(text_tokens(text), 1)


def _part_tokens(part: Part) -> int:
    match part.WhichOneof("kind"):
        case "image" | "file" as kind:
            return CALL_TOKENS + _blob_tokens(getattr(part, kind))
        case "tool_call":
            return CALL_TOKENS + text_tokens(part.tool_call.name + part.tool_call.arguments.value)
        case "tool_result":
            return CALL_TOKENS + text_tokens(part.tool_result.output.value)
        case "thinking":
            return text_tokens(part.thinking.text.value) + len(part.thinking.redacted) // 4
    return text_tokens(part.text.value)


def _blob_tokens(blob: Blob) -> int:
    if is_textual(blob):
        return text_tokens(blob.data.decode(errors="replace"))
    if blob.media_type.lower() == PDF:
        # Pages inside compressed streams cannot be counted without parsing the file.
        return PDF_PAGE_TOKENS * (len(_PDF_PAGE.findall(blob.data)) or 1 + len(blob.data) // _PDF_PAGE_BYTES)
    return IMAGE_TOKENS
