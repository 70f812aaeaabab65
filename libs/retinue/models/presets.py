"""The kinds of model server that Retinue knows, and how each departs from its dialect."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Preset:
    dialect: Literal["openai", "anthropic"]
    base_url: str
    key_variable: str | None = None
    base_url_variable: str | None = None
    needs_key: bool = True
    """At its own address. At any other, the server decides."""
    default_model: str | None = None
    """None where only the server's owner knows what it holds."""
    fast_model: str | None = None
    """What writes commit messages."""

    reads_images: bool = True
    reads_pdfs: bool = False
    token_cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    thinking_field: Literal["reasoning_effort", "reasoning"] | None = None
    """How a request of the OpenAI dialect asks for thinking."""
    stand_in_signature: str = ""
    """What the server takes on a tool call that another model made, where it demands a signature."""
    calls_need_reasoning: bool = False
    """Whether a message with tool calls must carry `reasoning_content`, if only an empty one."""


PRESETS: dict[str, Preset] = {
    "openai": Preset(
        "openai",
        "https://api.openai.com/v1",
        "OPENAI_API_KEY",
        base_url_variable="OPENAI_BASE_URL",
        default_model="gpt-5.5",
        fast_model="gpt-4o-mini",
        reads_pdfs=True,
        token_cap_field="max_completion_tokens",
        thinking_field="reasoning_effort",
    ),
    "anthropic": Preset(
        "anthropic",
        "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        base_url_variable="ANTHROPIC_BASE_URL",
        default_model="claude-sonnet-5-6",
        fast_model="claude-haiku-4-5-20251001",
        reads_pdfs=True,
    ),
    "gemini": Preset(
        "openai",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_API_KEY",
        default_model="gemini-flash-latest",
        fast_model="gemini-2.0-flash",
        thinking_field="reasoning_effort",
        stand_in_signature="skip_thought_signature_validator",
    ),
    "openrouter": Preset(
        "openai",
        "https://openrouter.ai/api/v1",
        "OPENROUTER_API_KEY",
        default_model="openrouter/auto",
        reads_pdfs=True,
        thinking_field="reasoning",
    ),
    "deepseek": Preset(
        "openai",
        "https://api.deepseek.com/v1",
        "DEEPSEEK_API_KEY",
        default_model="deepseek-flash",
        reads_images=False,
        calls_need_reasoning=True,
    ),
    "vllm": Preset("openai", "http://127.0.0.1:8000/v1", "VLLM_API_KEY", needs_key=False),
    "ollama": Preset("openai", "http://127.0.0.1:11434/v1", needs_key=False),
    "llamacpp": Preset("openai", "http://127.0.0.1:8080/v1", "LLAMA_API_KEY", needs_key=False),
}
