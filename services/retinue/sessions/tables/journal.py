"""A session's root and records, and what is kept beside them."""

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
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from retinue.runtime.database.connections import tenant_column, time_column
from retinue.sessions.tables.schema import metadata, ordinal_column, parent_column, session_key_columns

# A chat's session that is not closed (3 is SESSION_STATUS_CLOSED).
OPEN_CHAT = text("channel_type <> '' AND status <> 3")
# A root's agent without its revision. It has no parameter, so that a prepared plan can use its index.
AGENT_NAME = "split_part(agent, '@', 1)"


roots = Table(
    "roots",
    metadata,
    tenant_column(primary_key=True),
    Column("id", Text, primary_key=True),
    ordinal_column(),
    # NULL for a user's session, so that a release without users never finds it by name.
    Column("name", Text),
    Column("user", Text, nullable=False, server_default=""),
    # The name, whether there is a user or not. NULL if a release without users made the row.
    Column("scoped_name", Text),
    Column("request_digest", LargeBinary, nullable=False),
    Column("labels", JSONB, nullable=False),
    *(
        Column(name, Text, nullable=False)
        for name in ("agent", "workspace", "time_zone", "channel_type", "chat_id")
    ),
    Column("shared", Boolean, nullable=False),
    parent_column(),
    Column("handed_to", Text, nullable=False, server_default=""),
    Column("agent_revision", Integer, nullable=False, server_default="0"),
    # A Session with only its errand and its filters.
    Column("details", LargeBinary),
    *(
        Column(name, Integer, nullable=False)
        for name in ("type", "status", "generation", "active_turn", "last_turn")
    ),
    *(Column(name, BigInteger, nullable=False) for name in ("head_seq", "revision", "context_revision")),
    time_column("create_time"),
    time_column("update_time"),
    # The first ended turn that has not been sent to be distilled, and since when it waits.
    Column("undistilled_turn", Integer),
    Column("undistilled_time", DateTime(timezone=True)),
    Index("roots_to_distil", "undistilled_time", postgresql_where=text("undistilled_time IS NOT NULL")),
    Index("roots_by_name", "tenant", "name", unique=True),
    Index(
        "roots_by_scoped_name",
        "tenant",
        "user",
        "scoped_name",
        unique=True,
        postgresql_where=text("scoped_name IS NOT NULL"),
    ),
    Index("roots_by_user", "tenant", "user", "parent", "ordinal"),
    Index("roots_in_order", "tenant", "parent", "ordinal"),
    Index("roots_by_status", "tenant", "parent", "status", "ordinal"),
    Index("roots_by_agent", "tenant", "parent", text(AGENT_NAME), "ordinal"),
    Index("roots_by_workspace", "workspace"),
    Index("roots_by_labels", "labels", postgresql_using="gin", postgresql_ops={"labels": "jsonb_path_ops"}),
    Index(
        "roots_by_chat",
        "tenant",
        "channel_type",
        "chat_id",
        "shared",
        unique=True,
        postgresql_where=OPEN_CHAT,
    ),
)

records = Table(
    "records",
    metadata,
    *session_key_columns(),
    Column("seq", BigInteger, primary_key=True),
    # The idempotency key: the record's position in its turn, or the request that made it.
    Column("key", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("records_by_key", "tenant", "session", "key", unique=True),
)

# The outbox of records that contacts must be told of.
announcements = Table(
    "announcements",
    metadata,
    *session_key_columns(),
    Column("seq", BigInteger, primary_key=True),
    time_column("check_time"),
)

# Until `erased` is set, a tombstone is also the outbox entry for the purge workflow's start.
tombstones = Table(
    "tombstones",
    metadata,
    *session_key_columns(),
    Column("erased", Boolean, nullable=False, server_default="false"),
    parent_column(),
    # For a user's session: a digest of the user, who may go on asking about the purge.
    Column("user_digest", Text, nullable=False, server_default=""),
    # For an expired session: whether its memories stay, and until the purge is over, its workspace and
    # whether it was the last to use that.
    Column("keeps_memory", Boolean, nullable=False, server_default="false"),
    Column("workspace", Text, nullable=False, server_default=""),
    Column("deletes_workspace", Boolean, nullable=False, server_default="false"),
    # Once `erased` is set, it is the time of that.
    time_column("check_time"),
    Index("tombstones_due", "check_time", postgresql_where=text("NOT erased")),
)

manifests = Table(
    "manifests",
    metadata,
    *session_key_columns(),
    *(Column(name, Integer, primary_key=True) for name in ("turn", "step", "attempt")),
    Column("body", LargeBinary, nullable=False),
    time_column("create_time"),
)

# The parts of model requests that are not in the journal: instructions, tool schemas and runtime blocks.
manifest_texts = Table(
    "manifest_texts",
    metadata,
    *session_key_columns(),
    Column("id", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
    Column("quotes", ARRAY(Text), nullable=False),
)

# A session's latest checkpoint. It goes with the root, even if a release that lacks this table deletes that.
checkpoints = Table(
    "checkpoints",
    metadata,
    *session_key_columns(),
    Column("turn", Integer, nullable=False),
    Column("seq", BigInteger, nullable=False),
    Column("version", Integer, nullable=False),
    Column("state", LargeBinary, nullable=False),
    ForeignKeyConstraint(["tenant", "session"], [roots.c.tenant, roots.c.id], ondelete="CASCADE"),
)

# A rewind that is under way, with the other services' work. It is also the outbox entry for its workflow.
rewinds = Table(
    "rewinds",
    metadata,
    *session_key_columns(),
    Column("seq", BigInteger, nullable=False),
    Column("work", LargeBinary, nullable=False),
    time_column("check_time"),
    ForeignKeyConstraint(["tenant", "session"], [roots.c.tenant, roots.c.id], ondelete="CASCADE"),
)
