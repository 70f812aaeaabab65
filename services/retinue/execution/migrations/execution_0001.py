"""Creates the schema's first tables."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "workspaces",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("path", sa.Text(), nullable=True),
        sa.Column("permission_mode", sa.Integer(), server_default="0", nullable=False),
        sa.Column("profile", sa.Text(), nullable=False),
        sa.Column("git_url", sa.Text(), nullable=False),
        sa.Column("git_ref", sa.Text(), nullable=False),
        sa.Column("base_commit", sa.Text(), server_default="", nullable=False),
        sa.Column("prepared", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="execution",
    )
    op.create_table(
        "watches",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("active_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("check_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("dirty_time", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "workspace"),
        schema="execution",
    )
    op.create_index(
        "watches_due",
        "watches",
        ["check_time"],
        schema="execution",
        postgresql_where=sa.text("check_time IS NOT NULL"),
    )
    op.create_table(
        "owed_commits",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("open_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("close_time", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "session", "turn"),
        schema="execution",
    )
    op.create_index("owed_commits_by_workspace", "owed_commits", ["workspace"], schema="execution")
    op.create_table(
        "fences",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("closed_turn", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "session"),
        schema="execution",
    )
    op.create_table(
        "calls",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tool", sa.Text(), nullable=False),
        sa.Column("workspace", sa.Text(), nullable=False),
        sa.Column("safe_to_repeat", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("lease_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("stop_wanted", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("result", sa.LargeBinary(), nullable=True),
        sa.Column("start_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "session", "turn", "step", "position"),
        schema="execution",
    )
    op.create_index("calls_in_order", "calls", ["ordinal"], schema="execution")
    op.create_index(
        "calls_running",
        "calls",
        ["workspace"],
        schema="execution",
        postgresql_where=sa.text("state = 'running'"),
    )
    op.create_index(
        "calls_unknown",
        "calls",
        ["ordinal"],
        schema="execution",
        postgresql_where=sa.text("state = 'unknown'"),
    )
    op.create_table(
        "readings",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("path_digest", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("lines", postgresql.JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "session", "path_digest"),
        schema="execution",
    )
