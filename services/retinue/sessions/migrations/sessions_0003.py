"""Lets a filtered list of sessions skip those that do not match."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_index("roots_by_status", "roots", ["tenant", "status", "ordinal"], schema="sessions")
    agent = sa.text("split_part(agent, '@', 1)")
    op.create_index("roots_by_agent", "roots", ["tenant", agent, "ordinal"], schema="sessions")
    op.create_index(
        "roots_by_labels",
        "roots",
        ["labels"],
        schema="sessions",
        postgresql_using="gin",
        postgresql_ops={"labels": "jsonb_path_ops"},
    )
