"""Adds cost to usage, and what it takes to count a model call that leaves no record."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for name, kind in (("cost", sa.Double()), ("priced_tokens", sa.BigInteger())):
        op.add_column("usage", sa.Column(name, kind, nullable=False, server_default="0"), schema="sessions")
    op.add_column("turns", sa.Column("side_usage", sa.LargeBinary()), schema="sessions")
    op.create_table(
        "usage_keys",
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("day", sa.Date(), nullable=False),
        schema="sessions",
    )
    op.create_index("usage_keys_by_day", "usage_keys", ["day"], schema="sessions")
