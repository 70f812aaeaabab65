"""Lets open turns and waiting messages name the database that took them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("inbox", "turns"):
        op.add_column(table, sa.Column("origin", sa.Text()), schema="sessions")
