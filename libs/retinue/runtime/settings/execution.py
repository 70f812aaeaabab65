"""Workspaces and the tools that run in them."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from retinue.runtime.settings.section import Section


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
