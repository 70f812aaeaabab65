"""Ways to spend fewer tokens. None is on by default."""

from pydantic import Field, model_validator

from retinue.runtime.settings.section import ModelName, Section

SWITCHES = (
    "prepared_continuations",
    "postflight_only_with_candidates",
    "tool_result_filtering",
    "context_selection",
    "catalog_selection",
    "adaptive_routing",
)


class Efficiency(Section):
    prepared_continuations: bool = False
    """Whether the model may say in advance what to run next, which saves the call that would ask it."""
    postflight_only_with_candidates: bool = False
    """Whether the decision service is left unasked after a tool batch that has no prepared step to choose."""
    tool_result_filtering: bool = False
    """Whether routine lines are taken out of long output from the shell, a search or a listing."""
    context_selection: bool = False
    """Whether a turn begins with only the code and project memory that match its task."""
    catalog_selection: bool = False
    """Whether tools that a turn surely cannot need are left out, and skills are listed by relevance."""
    adaptive_routing: bool = False
    """Whether the task decides which tier's model answers it."""
    economy_model: ModelName | None = None
    """For short mechanical tasks. Unset: the default model."""
    balanced_model: ModelName | None = None
    """The tier between. Unset: the default model."""
    premium_model: ModelName | None = None
    """For security, architecture and risk. Unset: the default model."""
    code_characters: int = Field(3000, ge=0, le=100_000)
    """The room that context selection has for code. What the task names goes in even past it."""
    project_characters: int = Field(1200, ge=0)
    """The room that it has for project memory."""
    skill_characters: int = Field(1500, ge=0, le=100_000)
    """The room that catalog selection has for skills' descriptions. Further skills are only named."""
    decision_service: bool = False
    """Whether an agent's, a node's or a turn's `decision_mode` counts. Without this it is always `off`."""
    decision_model: ModelName | None = None
    """The small model that answers the decision service's questions."""
    decision_seconds: float = Field(2, gt=0, le=60)
    """How long an answer may take."""
    decision_confidence: float = Field(0.8, ge=0, le=1)
    """The least confidence at which an answer is followed."""

    @model_validator(mode="after")
    def _service_has_a_model(self) -> "Efficiency":
        if self.decision_service and not self.decision_model:
            raise ValueError("decision_service needs decision_model, such as openai:gpt-4o-mini")
        return self
