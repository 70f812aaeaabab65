"""Agents' revisions, their rollouts, and the evidence of how each does."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKeyConstraint,
    Identity,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    and_,
)

from retinue.runtime.database.connections import tenant_column, time_column
from retinue.sessions.tables.journal import roots
from retinue.sessions.tables.schema import metadata, ordinal_column, session_key_columns

# The highest revision of a name here is the live one, which is all that a release without drafts knows.
agents = Table(
    "agents",
    metadata,
    tenant_column(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    time_column("create_time"),
)

# Revisions that were stored as drafts, or had to leave `agents` because a lower one became live.
agent_drafts = Table(
    "agent_drafts",
    metadata,
    tenant_column(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("was_live", Boolean, nullable=False, server_default="false"),
    time_column("create_time"),
)

# A log of who answers for each agent. The latest row holds, unless `agents` has a higher revision.
rollouts = Table(
    "rollouts",
    metadata,
    tenant_column(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("ordinal", BigInteger, Identity(), primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("action", "actor", "request_id")),
    *(Column(name, Integer, nullable=False) for name in ("live", "candidate")),
    Column("percent", Double, nullable=False),
    # The revision that was live before; NULL if none was.
    Column("previous", Integer),
    time_column("create_time"),
)

# A row for each ended turn, under the agent that began it.
turn_outcomes = Table(
    "turn_outcomes",
    metadata,
    *session_key_columns(),
    Column("turn", Integer, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("user", "top_session", "agent")),
    *(Column(name, Integer, nullable=False) for name in ("revision", "status")),
    Column("pinned", Boolean, nullable=False),
    # With its children's. NULL if some of its tokens have no price.
    Column("cost", Double),
    Column("seconds", Double, nullable=False),
    Column("start_time", DateTime(timezone=True), nullable=False),
    ForeignKeyConstraint(["tenant", "session"], [roots.c.tenant, roots.c.id], ondelete="CASCADE"),
    Index("turn_outcomes_by_agent", "tenant", "agent", "start_time"),
    Index("turn_outcomes_by_user", "tenant", "user"),
)

feedback = Table(
    "feedback",
    metadata,
    *session_key_columns(),
    Column("turn", Integer, primary_key=True),
    # The subject of a tenant's token; empty for the session's user.
    Column("author", Text, primary_key=True),
    ordinal_column(),
    Column("user", Text, nullable=False),
    Column("score", Double),
    Column("comment", Text, nullable=False),
    time_column("update_time"),
    ForeignKeyConstraint(["tenant", "session"], [roots.c.tenant, roots.c.id], ondelete="CASCADE"),
    Index("feedback_in_order", "tenant", "ordinal"),
    Index("feedback_by_user", "tenant", "user", "ordinal"),
)
FEEDBACK_OUTCOME = and_(
    *(feedback.c[name] == turn_outcomes.c[name] for name in ("tenant", "session", "turn"))
)

# A backtest or a test run. Until it has ended, `check_time` makes it the outbox entry for its workflow.
evaluations = Table(
    "evaluations",
    metadata,
    tenant_column(primary_key=True),
    Column("id", Text, primary_key=True),
    ordinal_column(),
    # `user` is the one whose turns a backtest asked for.
    *(Column(name, Text, nullable=False) for name in ("kind", "agent", "user")),
    *(Column(name, LargeBinary, nullable=False) for name in ("request", "request_digest")),
    Column("unapplied", LargeBinary),
    # `size` is how many cases it began with.
    *(Column(name, Integer, nullable=False) for name in ("state", "size")),
    *(Column(name, Double, nullable=False, server_default="0") for name in ("cost", "max_cost")),
    time_column("create_time"),
    *(Column(name, DateTime(timezone=True)) for name in ("end_time", "check_time")),
    Index("evaluations_in_order", "tenant", "ordinal"),
    Index("evaluations_due", "check_time"),
)

evaluation_cases = Table(
    "evaluation_cases",
    metadata,
    tenant_column(primary_key=True),
    Column("evaluation", Text, primary_key=True),
    Column("ordinal", Integer, primary_key=True),
    # For a backtest: the recorded turn. The row goes when that session is purged, or its user is erased.
    *(Column(name, Text, nullable=False, server_default="") for name in ("session", "user")),
    Column("turn", Integer, nullable=False, server_default="0"),
    # For a test run: the case's name, and until it has a result, the case.
    Column("name", Text, nullable=False, server_default=""),
    Column("test", LargeBinary),
    # Its scratch session's id, whether that may exist now, and whether it has been set up.
    Column("scratch", Text, nullable=False),
    *(Column(name, Boolean, nullable=False, server_default="false") for name in ("is_open", "is_ready")),
    Column("verdict", Text, nullable=False, server_default=""),
    Column("result", LargeBinary),
    ForeignKeyConstraint(
        ["tenant", "evaluation"], [evaluations.c.tenant, evaluations.c.id], ondelete="CASCADE"
    ),
    Index("evaluation_cases_by_session", "tenant", "session"),
    Index("evaluation_cases_by_user", "tenant", "user"),
)
