"""The local stack's folder, and where things are in it."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def current(cls) -> "Home":
        return cls(Path(os.environ.get("RETINUE_HOME") or "~/.retinue").expanduser().absolute())

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def signing_key(self) -> Path:
        return self.path / "secrets" / "signing-key"

    @property
    def endpoints(self) -> Path:
        """Written by `retinue up`: a JSON object of addresses, which local clients read."""
        return self.path / "endpoints.json"

    @property
    def workspaces(self) -> Path:
        return self.path / "workspaces"
