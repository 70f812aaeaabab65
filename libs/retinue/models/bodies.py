"""A request's bytes in a preset's dialect."""

from retinue.models.anthropic.request import anthropic_body
from retinue.models.model import Request
from retinue.models.openai.request import openai_body
from retinue.models.presets import PRESETS


def body_of(model: str, preset: str, request: Request) -> bytes:
    encode = {"openai": openai_body, "anthropic": anthropic_body}[PRESETS[preset].dialect]
    return encode(model, PRESETS[preset], request)
