"""What is remembered, and the model that finds it again."""

from typing import Literal

from pydantic import Field, SecretStr

from retinue.runtime.settings.section import ModelName, Section


class Embedding(Section):
    model: str = "intfloat/e5-small-v2"
    """A repository on the Hugging Face hub, a folder like one, or with `url`, that server's model."""
    file: str = "model.safetensors"
    """The weights within it: an `.onnx` file, or a BERT checkpoint, which is converted as it loads."""
    pooling: Literal["mean", "first"] = "mean"
    """Whether a text's vector is the mean of its tokens or the first token's."""
    prefixes: tuple[str, str] | None = None
    """What the model expects before a query and before stored text. Unset: E5's for E5, else nothing."""
    url: str | None = Field(None, pattern=r"^https?://\S+$")
    """The base URL of an OpenAI-compatible server, which then embeds instead of this process."""
    api_key: SecretStr | None = None
    """That server's key."""


class Memory(Section):
    enabled: bool = True
    """Off: nothing is kept or found. What is already there can be listed, exported and forgotten."""
    recall: bool = True
    """Whether each turn is told what is relevant to its message, and what is known of its project."""
    profile: bool = True
    """Whether each turn is told the guardian's profile."""
    conflicts: bool = True
    """Off: nothing is asked, and of two statements that may clash, both stay."""
    relations: bool = True
    """Whether entities and relations are kept, and used in searches."""
    distil: bool = True
    """Whether a model distils items from a turn. Messages are kept either way."""
    distil_model: ModelName | None = None
    """The model that distils. Unset: the one that answered the turn."""
    recall_seconds: float = Field(3, gt=0)
    """How long a turn waits for memory before it goes on without."""
    ask_on_irrelevant_turns: bool = False
    """Ask about a conflict even when the guardian's message has nothing to do with it."""
    conflict_similarity: float = Field(0.3, ge=0, le=1)
    """How close a message must be to a conflict for the question to be asked."""
    conflict_quiet_turns: int = Field(3, ge=0)
    """For how many turns a question is not repeated."""
    embedding: Embedding = Embedding()
    model_wait_seconds: float = Field(60, ge=0)
    """For how long after a model starts to download or load, adds and searches wait for it."""
    threads: int = Field(2, ge=1)
    """How many cores the model uses."""
    index_from: int = Field(10_000, ge=1)
    """A tenant with more segments than this gets a vector index of its own; others are scanned exactly."""
