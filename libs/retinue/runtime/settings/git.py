"""Workspace history, and the repositories that may be cloned."""

from retinue.runtime.settings.section import Section


class Git(Section):
    history: bool = True
    """Whether workspaces get a git history."""
