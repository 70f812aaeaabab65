"""Queued messages, running turns and what they wait for."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from retinue.runtime.database.connections import tenant_column, time_column
from retinue.sessions.tables.journal import roots
from retinue.sessions.tables.schema import (
    metadata,
    ordinal_column,
    origin_column,
    parent_column,
    session_key_columns,
)

inbox = Table(
    "inbox",
    metadata,
    *session_key_columns(),
    Column("id", Text, primary_key=True),
    ordinal_column(),
    Column("request_digest", LargeBinary, nullable=False),
    Column("response", LargeBinary, nullable=False),
    Column("mode", Integer, nullable=False),
    # The turn that was running when the message came.
    Column("met_turn", Integer, nullable=False),
    # Cleared when the message moves into the journal.
    Column("record", LargeBinary),
    # They stay, so that a backtest can run the message's turn with them.
    Column("options", LargeBinary),
    origin_column(),
    time_column("create_time"),
    Index("inbox_waiting", "tenant", "session", postgresql_where=text("record IS NOT NULL")),
)

# A row for each running turn. Until the turn begins, it is also the outbox entry for the workflow's start.
turns = Table(
    "turns",
    metadata,
    *session_key_columns(),
    Column("turn", Integer, nullable=False),
    Column("agent", Text, nullable=False),
    # The agent before any handoff, and its revision. NULL if a release without rollouts claimed the turn.
    Column("first_agent", Text),
    Column("first_revision", Integer),
    Column("first_seq", BigInteger, nullable=False),
    Column("trust", Integer, nullable=False),
    Column("sender", LargeBinary, nullable=False),
    Column("options", LargeBinary, nullable=False),
    Column("snapshot", LargeBinary),
    # The usage of the turn's model calls that left no record.
    Column("side_usage", LargeBinary),
    # What the turn and its ended children have cost, and their tokens that have no price.
    Column("cost", Double, nullable=False, server_default="0"),
    Column("unpriced_tokens", BigInteger, nullable=False, server_default="0"),
    *(
        Column(name, Integer, nullable=False, server_default="0")
        for name in ("step", "attempt", "replied_step")
    ),
    Column("cancel_reason", Text, nullable=False, server_default=""),
    origin_column(),
    parent_column(),
    time_column("start_time"),
    time_column("check_time"),
    # When this service next looks whether a cancel or the time limit is overdue. NULL means never.
    Column("stop_time", DateTime(timezone=True), server_default=text("now()")),
    # What held the turn up at its last check: a component that is down, or its own failing workflow.
    Column("blocked_by", Text, nullable=False, server_default=""),
    Index("turns_to_stop", "stop_time"),
    Index("turns_by_parent", "tenant", "parent"),
    Index("turns_due", "check_time"),
)

waits = Table(
    "waits",
    metadata,
    Column("id", Text, primary_key=True),
    tenant_column(),
    Column("session", Text, nullable=False),
    ordinal_column(),
    Column("seq", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("approver_scope", Text, nullable=False),
    # Cleared when the wait is over.
    Column("deadline", DateTime(timezone=True)),
    Column("answer_digest", LargeBinary),
    # For a child's wait: the top-level session and its turn.
    Column("top_session", Text),
    Column("top_turn", Integer),
    # A deferred approval outlives its turn, so it keeps these three columns of the turn's row.
    Column("deferred", Boolean, nullable=False, server_default="false"),
    Column("sender", LargeBinary),
    Column("options", LargeBinary),
    origin_column(),
    Index("waits_by_top", "tenant", "top_session", postgresql_where=text("deadline IS NOT NULL")),
    Index("waits_by_session", "tenant", "session"),
    Index("waits_open", "deadline", postgresql_where=text("deadline IS NOT NULL")),
)

# The outbox of signals for Temporal.
signals = Table(
    "signals",
    metadata,
    Column("id", BigInteger, Identity(), primary_key=True),
    tenant_column(),
    Column("session", Text, nullable=False),
    Column("turn", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("argument", Text, nullable=False),
    time_column("check_time"),
)

# The outbox of what execution and Temporal must still do about a turn that has ended without them.
cleanups = Table(
    "cleanups",
    metadata,
    *session_key_columns(),
    Column("turn", Integer, primary_key=True),
    Column("task", Text, primary_key=True),
    Column("reason", Text, nullable=False),
    time_column("check_time"),
)


# Conditions that join a running turn to its root and to its open waits, and feedback to an outcome.
TURN_ROOT = (roots.c.tenant == turns.c.tenant) & (roots.c.id == turns.c.session)
TURN_OPEN_WAITS = (
    (waits.c.tenant == turns.c.tenant)
    & (waits.c.session == turns.c.session)
    & waits.c.deadline.is_not(None)
    & ~waits.c.deferred
)
