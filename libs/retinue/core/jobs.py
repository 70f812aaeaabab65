"""The names and inputs of the workflows that memory starts, which belong to no session."""

from dataclasses import dataclass

BACKFILL = "backfill-relations"
REEMBED = "reembed"


@dataclass(frozen=True)
class Backfill:
    tenant: str
    page_token: str = ""
    """The checkpoint: every segment before this page has been read."""
