"""The body of a chat completions request."""

import re
from collections.abc import Sequence
from contextlib import suppress

from retinue.api.common.v1.parts_pb2 import Thinking, ToolCall
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.core import json_values
from retinue.core.errors import InvalidArgument
from retinue.models import wire
from retinue.models.attachments import PDF, Attachment, attach, stub
from retinue.models.history import NO_MESSAGE, encode_runs, parts_of
from retinue.models.model import Message, Request
from retinue.models.openai.reader import REASONING_FIELDS
from retinue.models.presets import Preset
from retinue.models.wire import Json

_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d{1,2}))?\b")


def openai_body(model: str, preset: Preset, request: Request) -> bytes:
    fields: Json = {
        "model": model.partition(":")[2],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.temperature is not None:
        fields["temperature"] = request.temperature
    if request.max_output_tokens:
        fields[preset.token_cap_field] = request.within_room(request.max_output_tokens)
    if request.thinking_tokens and preset.thinking_field == "reasoning":
        fields["reasoning"] = {"max_tokens": request.thinking_tokens}
    elif preset.thinking_field == "reasoning_effort" and (effort := _effort(fields["model"], request)):
        fields["reasoning_effort"] = effort
    if request.tools:
        fields["tools"] = [_tool(tool) for tool in request.tools]
    system = [wire.encode({"role": "system", "content": request.system})] if request.system.strip() else []
    runs = encode_runs(request.messages, model, preset, _run)
    return wire.with_messages(fields, system + [run.wire for run in runs])


def _effort(name: str, request: Request) -> str | None:
    gpt = _GPT_VERSION.match(name)
    version = (int(gpt[1]), int(gpt[2] or 0)) if gpt else (0, 0)
    if request.tools and version >= (5, 4):
        # In this dialect these models refuse an effort beside tools, and from 5.6 even their default one.
        return "none" if version >= (5, 6) else None
    if not (tokens := request.thinking_tokens):
        return None
    return "low" if tokens <= 2048 else "medium" if tokens <= 16_384 else "high"


def _tool(tool: ToolSpec) -> Json:
    schema = wire.tool_schema(tool.input_schema)
    function = {"name": tool.name, "description": tool.description, "parameters": schema}
    return {"type": "function", "function": function}


def _run(model: str, preset: Preset, messages: Sequence[Message], salt: int) -> bytes:
    if messages[0].role == "assistant":
        return wire.encode(_assistant(model, preset, messages, salt))
    return b",".join(map(wire.encode, _results_and_user(preset, messages, salt)))


def _results_and_user(preset: Preset, messages: Sequence[Message], salt: int) -> list[Json]:
    results: list[Json] = []
    shown: list[Attachment | str] = []
    for kind, part, _ in parts_of(messages, ""):
        if kind == "tool_result":
            call_id, text = wire.call_id(part.tool_result.call_id, salt), wire.result_text(part.tool_result)
            results.append({"role": "tool", "tool_call_id": call_id, "content": text})
        elif kind == "text":
            shown.append(part.text.value)
        elif kind in ("image", "file"):
            shown.append(attach(getattr(part, kind), preset))
    if results and not shown:
        return results
    texts = [item for item in shown if isinstance(item, str)]
    # Some servers take only a string, so a list is kept for what a string cannot hold.
    content = "\n\n".join(texts) if len(texts) == len(shown) else [_content(item) for item in shown]
    return [*results, {"role": "user", "content": content or NO_MESSAGE}]


def _content(item: Attachment | str) -> Json:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    url = f"data:{item.media_type};base64,{item.base64}"
    if item.media_type == PDF:
        return {"type": "file", "file": {"filename": item.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _assistant(model: str, preset: Preset, messages: Sequence[Message], salt: int) -> Json:
    texts: list[str] = []
    calls: list[Json] = []
    reasoning: Json = {}
    for kind, part, own in parts_of(messages, model):
        if kind == "text":
            texts.append(part.text.value)
        elif kind in ("image", "file"):
            texts.append(stub(getattr(part, kind)))
        elif kind == "thinking" and own:
            reasoning = _reasoning(part.thinking)
        elif kind == "tool_call":
            # Gemini signs only the first call of a message.
            stand_in = "" if calls else preset.stand_in_signature
            calls.append(_call(part.tool_call, salt, (part.tool_call.signature if own else "") or stand_in))
    if calls and preset.calls_need_reasoning:
        reasoning.setdefault("reasoning_content", "")
    message: Json = {"role": "assistant", "content": "\n\n".join(texts) or None, **reasoning}
    return {**message, "tool_calls": calls} if calls else message


def _reasoning(thinking: Thinking) -> Json:
    """The fields in which the thinking came, as the reader noted them."""
    with suppress(InvalidArgument):
        if thinking.redacted:
            return {"reasoning_details": json_values.parse(thinking.redacted, "reasoning details")}
    return {thinking.signature: thinking.text.value} if thinking.signature in REASONING_FIELDS else {}


def _call(call: ToolCall, salt: int, signature: str) -> Json:
    function = {"name": wire.call_name(call), "arguments": wire.encode(wire.call_arguments(call)).decode()}
    encoded: Json = {"id": wire.call_id(call.id, salt), "type": "function", "function": function}
    if signature:
        encoded["extra_content"] = {"google": {"thought_signature": signature}}
    return encoded
