"""Every setting, declared once with its default and description."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from retinue.core.errors import InvalidArgument
from retinue.runtime.home import Home

DAY = 86_400
ModelName = Annotated[str, Field(pattern=r"^[\w-]+:\S+$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


class Server(Section):
    listen: str = "127.0.0.1:7820"
    """Where this process serves gRPC."""
    drain_seconds: float = Field(2, ge=0)
    """How long running requests get to finish at shutdown."""
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    """The least severe message that is logged."""


class Services(Section):
    sessions: str = "127.0.0.1:7820"
    """Where the other roles reach sessions."""
    content: str = "127.0.0.1:7820"
    """Where the other roles reach content."""
    execution: str = "127.0.0.1:7820"
    """Where the other roles reach execution."""


class Auth(Section):
    signing_key: SecretStr | None = Field(None, min_length=32)
    """Signs and checks tokens; the same for every role. Unset: the key that `retinue up` made."""


class Database(Section):
    url: SecretStr | None = None
    """PostgreSQL, as `postgresql://user:password@host/name`. `retinue up` supplies its own."""
    pool_size: int = Field(10, ge=1)
    """The most connections that one role opens."""


class Temporal(Section):
    address: str = "127.0.0.1:7233"
    """Temporal's frontend."""
    namespace: str = "default"
    """The namespace that holds Retinue's workflows."""
    task_queue: str = "retinue"
    """The queue that workers poll."""


class Sessions(Section):
    max_waiting_messages: int = Field(100, ge=1)
    """How many messages may wait for one session."""
    inline_bytes: int = Field(32_768, ge=1024, le=1_048_576)
    """A text or file larger than this goes to the content service, and the record refers to it."""
    sweep_seconds: float = Field(1, gt=0)
    """How often to look for owed signals, passed deadlines and lost workflows."""


class Content(Section):
    s3_bucket: str | None = None
    """Keep bytes in this bucket instead of PostgreSQL. Credentials come from the usual AWS sources."""
    s3_endpoint: str | None = None
    """The address of an S3-compatible server. Unset: AWS."""


class Execution(Section):
    workspaces: Path | None = None
    """The folder that holds new workspaces. Unset: `workspaces` in `RETINUE_HOME`."""
    allowed_roots: list[Path] = []
    """Existing folders under these may be adopted as workspaces. `{tenant}` stands for the tenant."""
    lease_seconds: float = Field(5, ge=1)
    """A call whose replica has not renewed it for this long counts as dead."""
    shell_seconds: float = Field(30, gt=0, le=3600)
    """A command's timeout when the model gives none."""
    shell_max_seconds: float = Field(120, gt=0, le=3600)
    """The longest timeout that the model may ask for."""
    shell_max_seconds_by_agent: dict[str, Annotated[float, Field(gt=0, le=3600)]] = {}
    """The same for the agents named here."""
    shell_environment: list[str] = ["PATH", "LANG", "LC_ALL", "TZ"]
    """The service's environment variables that commands inherit."""
    output_characters: int = Field(24_000, ge=1000, le=8_000_000)
    """The most that a built-in tool returns."""
    read_lines: int = Field(2000, ge=1)
    """The most lines that `read_file` returns."""
    line_characters: int = Field(2000, ge=80)
    """Where `read_file` and `search_files` cut a line."""


class Worker(Section):
    max_activities: int = Field(1000, ge=1)
    """How many model and tool calls one worker has in flight."""
    journal_cache_megabytes: int = Field(128, ge=1)
    """How much journal one worker keeps in memory."""


class Limits(Section):
    wall_seconds: float = Field(0, ge=0)
    """A turn's length, not counting waits for a person; 0 means none."""
    model_calls: int = Field(0, ge=0)
    """Model calls in a turn; 0 means none."""
    tool_calls: int | None = Field(None, ge=0)
    """Tool calls in a turn. Unset: none. With 0, no tool may run."""
    repeated_failures: int = Field(3, ge=0)
    """How often the same call may fail in a row; 0 means no limit."""
    repairs: int = Field(2, ge=0)
    """How often an answer that is cut off or fails the output schema goes back to the model."""
    request_seconds: float = Field(600, ge=0, le=DAY)
    """One provider request; 0 means none."""
    silence_seconds: float = Field(120, gt=0, le=DAY)
    """Silence on a provider's stream."""
    retry_seconds: float = Field(600, ge=0, le=DAY)
    """How long a failing provider is retried before the fallback model, or failure."""
    approval_seconds: float = Field(DAY, gt=0, le=365 * DAY)
    """How long an approval or a question waits."""
    client_tool_seconds: float = Field(3600, gt=0, le=365 * DAY)
    """How long a turn waits for a client tool that states no timeout."""


class Context(Section):
    max_input_tokens: int = Field(0, ge=0)
    """The most tokens in one request; 0 leaves it to the model."""


class Rule(Section):
    effect: Literal["allow", "ask", "deny"]
    tool: str
    arguments: dict[str, str] = {}
    approver_scope: str = Field("", pattern=r"^[\w.-]{0,64}$")

    @model_validator(mode="after")
    def _approver_is_asked(self) -> "Rule":
        if self.approver_scope and self.effect != "ask":
            raise ValueError('approver_scope needs effect = "ask"')
        return self


class Permissions(Section):
    mode: Literal["read-only", "ask", "auto-edit", "full-access"] = "ask"
    """The mode of an agent that names none."""
    rules: list[Rule] = []
    """Rules for every agent: `effect`, `tool`, and optionally `arguments` and `approver_scope`."""


class Provider(Section):
    preset: str | None = None
    """Which kind of server it is. Unset: the preset with the provider's name."""
    base_url: str | None = None
    """Its address. Unset: the preset's."""
    api_key: SecretStr | None = None
    """Its key."""
    api_key_variable: str | None = None
    """The environment variable that holds its key."""
    api_key_in_keyring: bool = False
    """Whether its key is in the system's credential store, where `retinue providers add` puts it."""
    request_seconds: float | None = Field(None, ge=0, le=DAY)
    """Tightens `limits.request_seconds` for this provider."""
    silence_seconds: float | None = Field(None, gt=0, le=DAY)
    """Tightens `limits.silence_seconds` for this provider."""


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="RETINUE_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    model: ModelName | None = None
    """The default model, as `provider:name`. Unset: that of the first provider with a key at hand."""
    fallback_models: list[ModelName] = []
    """Tried in order when the model has failed for good, for agents that name none."""
    max_output_tokens: int | None = Field(None, ge=1)
    """The cap on one reply. Unset: the provider's own, or 8,192 where the dialect demands one."""
    providers: dict[str, Provider] = {}
    limits: Limits = Limits()
    context: Context = Context()
    permissions: Permissions = Permissions()
    server: Server = Server()
    services: Services = Services()
    auth: Auth = Auth()
    database: Database = Database()
    temporal: Temporal = Temporal()
    sessions: Sessions = Sessions()
    content: Content = Content()
    execution: Execution = Execution()
    worker: Worker = Worker()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The file's values arrive as arguments, and the environment wins over them.
        return env_settings, init_settings


def load_settings() -> Settings:
    """Read `config.toml` in the home folder, with `RETINUE_<SECTION>__<KEY>` on top."""
    config = Home.current().config
    try:
        values: dict[str, Any] = tomllib.loads(config.read_text("utf-8-sig")) if config.exists() else {}
    except (ValueError, OSError) as error:
        raise InvalidArgument(f"cannot read {config} as UTF-8 TOML: {error}", "INVALID_SETTING") from None
    try:
        return Settings(**values)
    except SettingsError as error:
        raise InvalidArgument(f"{error}; a list or table must be given as JSON", "INVALID_SETTING") from None
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        message = f"bad setting in {config} or the environment: {problems}"
        raise InvalidArgument(message, "INVALID_SETTING") from None
