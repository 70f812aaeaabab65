"""The body of a messages request."""

import re
from collections.abc import Sequence

from retinue.api.common.v1.parts_pb2 import Thinking, ToolCall, ToolResult
from retinue.api.common.v1.tools_pb2 import ToolSpec
from retinue.models import wire
from retinue.models.attachments import PDF, Attachment, attach, stub
from retinue.models.history import NO_MESSAGE, Run, encode_runs, parts_of
from retinue.models.model import Message, Request
from retinue.models.presets import Preset
from retinue.models.wire import Json

DEFAULT_MAX_TOKENS = 8192
MIN_THINKING_TOKENS = 1024

_CACHED: Json = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_VERSION = re.compile(r"claude-[a-z]+-(\d)(?:[-.](\d{1,2}))?\b")
_NO_TOOL = ToolSpec(name="no_tool", description="No tool can be called now.")


def anthropic_body(model: str, preset: Preset, request: Request) -> bytes:
    runs = encode_runs(request.messages, model, preset, _run)
    fields: Json = {"model": model.partition(":")[2], "stream": True, **_sampling(model, request, runs)}
    mark = {} if request.uncached else _CACHED
    if request.system.strip():
        fields["system"] = [{**_content(request.system), **mark}]
    if request.tools:
        fields["tools"] = [*map(_tool, request.tools[:-1]), {**_tool(request.tools[-1]), **mark}]
    elif any(run.has_calls for run in runs):
        # Past calls are refused in a request that declares no tool.
        fields.update(tools=[_tool(_NO_TOOL)], tool_choice={"type": "none"})
    messages = [run.wire for run in runs]
    if mark:
        # Runs alternate and end with the user's, so these are the last two user turns.
        messages[-1:-4:-2] = map(_cached, messages[-1:-4:-2])
    return wire.with_messages(fields, messages)


def _cached(message: bytes) -> bytes:
    """Marks the last block of an encoded message, which spares encoding it again."""
    return b"%b,%b]}" % (message.removesuffix(b"}]}"), wire.encode(_CACHED).removeprefix(b"{"))


def _sampling(model: str, request: Request, runs: list[Run]) -> Json:
    budget = max(request.thinking_tokens, MIN_THINKING_TOKENS) if request.thinking_tokens else 0
    cap = request.within_room(request.max_output_tokens or DEFAULT_MAX_TOKENS + budget)
    fields: Json = {"max_tokens": cap}
    if _sets_its_own_sampling(model):
        return {**fields, "thinking": {"type": "adaptive", "display": "summarized"}} if budget else fields
    if budget >= cap:
        # Thinking counts towards the cap, and must leave room for an answer.
        budget = cap // 2
    if budget >= MIN_THINKING_TOKENS and _may_think(model, runs):
        fields["thinking"] = {"type": "enabled", "budget_tokens": budget}
    elif request.temperature is not None:
        fields["temperature"] = min(request.temperature, 1.0)
    return fields


def _sets_its_own_sampling(model: str) -> bool:
    """From version 4.7, Claude refuses a temperature and a thinking budget."""
    version = _VERSION.search(model)
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (4, 7)


def _may_think(model: str, runs: list[Run]) -> bool:
    """Thinking cannot be turned on amid tool calls that began without it, as after a change of model."""
    opening = None
    for run in runs[-2::-2]:
        if not run.has_calls:
            break
        opening = run
    return opening is None or _assistant(model, opening.messages, 0)[0]["type"] in _THINKING


def _tool(tool: ToolSpec) -> Json:
    schema = wire.tool_schema(tool.input_schema)
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _run(model: str, preset: Preset, messages: Sequence[Message], salt: int) -> bytes:
    role = messages[0].role
    content = _assistant(model, messages, salt) if role == "assistant" else _user(preset, messages, salt)
    return wire.encode({"role": role, "content": content})


def _user(preset: Preset, messages: Sequence[Message], salt: int) -> list[Json]:
    results, shown = [], []
    for kind, part, _ in parts_of(messages, ""):
        if kind == "tool_result":
            results.append(_result(part.tool_result, salt))
        elif kind == "text":
            shown.append(_content(part.text.value))
        elif kind in ("image", "file"):
            shown.append(_content(attach(getattr(part, kind), preset)))
    return results + shown or [_content(NO_MESSAGE)]


def _assistant(model: str, messages: Sequence[Message], salt: int) -> list[Json]:
    blocks = []
    for kind, part, own in parts_of(messages, model):
        if kind == "text":
            blocks.append(_content(part.text.value))
        elif kind in ("image", "file"):
            blocks.append(_content(stub(getattr(part, kind))))
        elif kind == "tool_call":
            blocks.append(_call(part.tool_call, salt))
        elif kind == "thinking" and own and (part.thinking.signature or part.thinking.redacted):
            blocks.append(_thinking(part.thinking))
    # A message that holds thinking must open with it, and may not end with it.
    if len(messages) > 1:
        blocks.sort(key=lambda block: block["type"] not in _THINKING)
    while blocks[-1]["type"] in _THINKING:
        blocks.pop()
    return blocks


def _content(item: Attachment | str) -> Json:
    if isinstance(item, str):
        return {"type": "text", "text": item}
    source = {"type": "base64", "media_type": item.media_type, "data": item.base64}
    if item.media_type == PDF:
        return {"type": "document", "title": item.name, "source": source}
    return {"type": "image", "source": source}


def _thinking(thinking: Thinking) -> Json:
    if thinking.redacted:
        return {"type": "redacted_thinking", "data": thinking.redacted}
    return {"type": "thinking", "thinking": thinking.text.value, "signature": thinking.signature}


def _call(call: ToolCall, salt: int) -> Json:
    call_id, name = wire.call_id(call.id, salt), wire.call_name(call)
    return {"type": "tool_use", "id": call_id, "name": name, "input": wire.call_arguments(call)}


def _result(result: ToolResult, salt: int) -> Json:
    call_id = wire.call_id(result.call_id, salt)
    block = {"type": "tool_result", "tool_use_id": call_id, "content": wire.result_text(result)}
    return {**block, "is_error": True} if result.is_error else block
