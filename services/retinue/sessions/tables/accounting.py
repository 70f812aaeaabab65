"""Usage, as quotas and reports count it."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Date,
    Double,
    Identity,
    Index,
    Integer,
    Numeric,
    Table,
    Text,
)

from retinue.core.journal.costs import TOKENS
from retinue.runtime.database.connections import tenant_column
from retinue.sessions.tables.schema import (
    metadata,
)


def _usage_counts() -> list[Column[Any]]:
    return [
        *(Column(name, BigInteger, nullable=False) for name in ("turns", *TOKENS)),
        # The cost is that of the priced tokens, which may not be all.
        Column("cost", Double, nullable=False, server_default="0"),
        Column("priced_tokens", BigInteger, nullable=False, server_default="0"),
    ]


# A purge keeps these rows, since deleting them would reset a quota. A child counts for its top session.
# For the same reason, erasing a user must only clear `user`.
agent_usage = Table(
    "agent_usage",
    metadata,
    tenant_column(primary_key=True),
    Column("day", Date, primary_key=True),
    *(Column(name, Text, primary_key=True) for name in ("session", "agent", "model")),
    Column("revision", Integer, primary_key=True, server_default="0"),
    Column("user", Text, nullable=False),
    *_usage_counts(),
    Index("agent_usage_by_user", "tenant", "user", "day"),
)

# What earlier releases have counted. This release only reads it.
usage = Table(
    "usage",
    metadata,
    tenant_column(primary_key=True),
    Column("day", Date, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    *_usage_counts(),
)

# Triggers on both keep these for recent days. A day has as many rows as it had writers at one time.
usage_totals = Table(
    "usage_totals",
    metadata,
    tenant_column(primary_key=True),
    Column("day", Date, primary_key=True),
    Column("id", BigInteger, Identity(), primary_key=True),
    *(Column(name, Numeric, nullable=False) for name in ("turns", "tokens", "priced_tokens", "cost")),
)

decisions = Table(
    "decisions",
    metadata,
    tenant_column(primary_key=True),
    Column("day", Date, primary_key=True),
    Column("requests", BigInteger, nullable=False),
)

usage_keys = Table(
    "usage_keys",
    metadata,
    tenant_column(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("day", Date, nullable=False),
    Index("usage_keys_by_day", "day"),
)
