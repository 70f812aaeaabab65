"""Adds child sessions, handoffs and a session's filters."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"
SCHEMA = "sessions"


def upgrade() -> None:
    for table, name in (
        ("roots", "parent"),
        ("roots", "handed_to"),
        ("turns", "parent"),
        ("tombstones", "parent"),
    ):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=False, server_default=""), schema=SCHEMA)
    op.add_column("roots", sa.Column("details", sa.LargeBinary()), schema=SCHEMA)
    op.add_column("waits", sa.Column("top_session", sa.Text()), schema=SCHEMA)
    op.add_column("waits", sa.Column("top_turn", sa.Integer()), schema=SCHEMA)
    op.create_index("turns_by_parent", "turns", ["tenant", "parent"], schema=SCHEMA)
    is_open = sa.text("deadline IS NOT NULL")
    op.create_index(
        "waits_by_top", "waits", ["tenant", "top_session"], schema=SCHEMA, postgresql_where=is_open
    )
    for name, keys in (
        ("roots_in_order", []),
        ("roots_by_status", [sa.text("status")]),
        ("roots_by_agent", [sa.text("split_part(agent, '@', 1)")]),
    ):
        op.drop_index(name, "roots", schema=SCHEMA)
        op.create_index(name, "roots", ["tenant", "parent", *keys, "ordinal"], schema=SCHEMA)
