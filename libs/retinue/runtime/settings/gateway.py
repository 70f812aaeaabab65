"""The HTTP gateway."""

from pydantic import Field

from retinue.runtime.settings.section import Section


class Gateway(Section):
    listen: str = Field("127.0.0.1:7821", pattern=r"^\S+:\d{1,5}$")
    """Where the gateway serves HTTP."""
    patience_seconds: float = Field(5, ge=0)
    """How long a request waits for a service that is down before it is answered with 503."""
