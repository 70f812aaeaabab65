"""The session labels that mean something to Retinue."""

from collections.abc import Mapping

SHARED = "shared"
"""`true` on a session that anyone but the guardian reads. Memory stays out of it."""


def is_shared(labels: Mapping[str, str]) -> bool:
    return labels.get(SHARED) == "true"
