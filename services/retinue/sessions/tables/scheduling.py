"""Schedules."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)
from sqlalchemy.dialects.postgresql import ARRAY

from retinue.runtime.database.connections import tenant_column, time_column
from retinue.sessions.tables.journal import roots
from retinue.sessions.tables.schema import metadata, ordinal_column, origin_column

# A schedule goes with its session's root. `check_time` is set while Temporal holds it, or may still do so.
schedules = Table(
    "schedules",
    metadata,
    tenant_column(primary_key=True),
    Column("id", Text, primary_key=True),
    ordinal_column(),
    # NULL if each firing makes a new session.
    Column("session", Text),
    *(Column(name, Text, nullable=False) for name in ("user", "cron", "time_zone")),
    # The body is a Schedule with only its text and the options of its new sessions.
    *(
        Column(name, LargeBinary, nullable=False)
        for name in ("request_digest", "body", "sender", "options", "token")
    ),
    # The entries of the revocation list that would revoke the token, and a time at which it was valid.
    Column("grant_keys", ARRAY(Text), nullable=False),
    Column("grant_time", DateTime(timezone=True), nullable=False),
    Column("follow_up", Boolean, nullable=False),
    Column("state", Integer, nullable=False),
    *(
        Column(name, Text, nullable=False, server_default="")
        for name in ("reason", "last_session", "last_message_id")
    ),
    *(
        Column(name, BigInteger, nullable=False, server_default="0")
        for name in ("revision", "firings", "skipped")
    ),
    origin_column(),
    *(Column(name, DateTime(timezone=True)) for name in ("next_time", "last_time", "check_time")),
    time_column("create_time"),
    time_column("update_time"),
    ForeignKeyConstraint(["tenant", "session"], [roots.c.tenant, roots.c.id], ondelete="CASCADE"),
    Index("schedules_in_order", "tenant", "ordinal"),
    Index("schedules_by_user", "tenant", "user", "state"),
    Index("schedules_by_session", "tenant", "session"),
    Index("schedules_by_grant", "grant_keys", postgresql_using="gin"),
    Index("schedules_due", "check_time"),
)

# The outbox of schedules to remove from Temporal. A trigger fills it, whatever deletes a schedule's row.
schedule_removals = Table(
    "schedule_removals",
    metadata,
    tenant_column(primary_key=True),
    Column("id", Text, primary_key=True),
    Column("session", Text),
    Column("cron", Boolean, nullable=False),
    time_column("check_time"),
)
