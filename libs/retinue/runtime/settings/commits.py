"""When a workspace's changes are committed, and who writes the message and the note."""

from pydantic import Field

from retinue.runtime.settings.section import DAY, ModelName, Section


class Commits(Section):
    wait_seconds: float = Field(4, gt=0, le=60)
    """How long the end of a turn waits for its commit. The commit is made regardless."""
    first_write_seconds: float = Field(20, gt=0, le=DAY)
    """How long a turn's first side effect waits for earlier changes to be committed."""
    heartbeat_seconds: float = Field(300, gt=0, le=DAY)
    """Changes that no turn made are committed at this age."""
    heartbeat_files: int = Field(20, ge=1)
    """They are committed sooner once this many files have changed."""
    watch_seconds: float = Field(10, gt=0, le=DAY)
    """How often a workspace in use is searched for such changes. An idle one is searched less often."""
    model_messages: bool = False
    """Whether a fast model writes the message of a turn's commit."""
    fast_models: dict[str, str] = {}
    """That model's name, by the provider of the turn's model. It replaces the preset's fast model."""
    message_seconds: float = Field(0.6, gt=0, le=60)
    """How long the fast model may take."""
    enrich: bool = True
    """Whether each commit gets a note."""
    model_notes: bool = True
    """Whether a model adds to the note of a turn's commit what changed and why."""
    note_model: ModelName | None = None
    """That model, as `provider:name`. Unset: the one that answered the turn."""
    concurrent_notes: int = Field(8, ge=1)
    """How many notes one worker writes at once."""
