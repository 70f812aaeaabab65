"""Where traces and metrics go."""

from pydantic import Field

from retinue.runtime.settings.section import Address, Section


class Telemetry(Section):
    otlp_endpoint: str | None = Field(None, pattern=r"^https?://\S+$")
    """The gRPC address of an OTLP receiver, such as `http://collector:4317`. Unset: nothing is traced."""
    otlp_metrics: bool = True
    """Whether metrics go to that receiver too."""
    sample_ratio: float = Field(1, ge=0, le=1)
    """The share of traces to keep, of those that no caller has decided on."""
    capture_content: bool = False
    """Put what models are sent and what they answer on spans. A purge does not reach it there."""
    metrics_listen: Address | None = None
    """Where to serve `/metrics` for Prometheus, with no TLS and no token."""
