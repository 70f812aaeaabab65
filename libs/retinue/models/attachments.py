"""Deciding how an image or a file is shown to a model."""

import base64
import re
from dataclasses import dataclass

from retinue.api.common.v1.parts_pb2 import Blob
from retinue.models.presets import Preset

PDF = "application/pdf"

_IMAGE_MAGIC = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
# Anthropic's limit is 5 MiB after base64. A refused image would fail every later request of its session.
_MAX_IMAGE_BYTES = {"anthropic": 5 * 2**20 * 3 // 4, "openai": 20 * 2**20}
_TEXTUAL = re.compile(r"text/.*|.*[/+](x-)?(json|jsonl|ndjson|xml|yaml|toml|sql|sh|javascript|typescript)")


@dataclass(frozen=True)
class Attachment:
    """An image or a PDF that the provider reads itself."""

    media_type: str
    base64: str
    name: str


def attach(blob: Blob, preset: Preset) -> Attachment | str:
    """The blob itself where the provider takes it, else its text, else a stub."""
    data, declared = blob.data, blob.media_type.lower()
    # Providers refuse an image whose declared type is not its real one.
    kind = next((kind for kind, magic in _IMAGE_MAGIC.items() if magic.match(data)), declared)
    if is_textual(blob):
        return f"[{_label(blob)}]\n{data.decode('utf-8-sig', 'replace')}"
    is_image = kind in _IMAGE_MAGIC and preset.reads_images and len(data) <= _MAX_IMAGE_BYTES[preset.dialect]
    if data and (is_image or (kind == PDF and preset.reads_pdfs)):
        return Attachment(kind, base64.b64encode(data).decode(), blob.name or "document.pdf")
    return stub(blob)


def is_textual(blob: Blob) -> bool:
    return bool(_TEXTUAL.fullmatch(blob.media_type.lower()))


def stub(blob: Blob) -> str:
    return f"[{_label(blob)}: this model cannot be shown its contents]"


def _label(blob: Blob) -> str:
    return f"Attachment {blob.name or 'without a name'} ({blob.media_type}, {len(blob.data)} bytes)"
