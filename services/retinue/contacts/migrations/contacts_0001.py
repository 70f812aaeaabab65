"""Creates the schema's first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "contacts",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("display_name", sa.Text(), server_default="", nullable=False),
        sa.Column("relationship", sa.Text(), server_default="", nullable=False),
        sa.Column("response_expectation", sa.Text(), server_default="", nullable=False),
        sa.Column("preferred_tone", sa.Text(), server_default="", nullable=False),
        sa.Column("role", sa.Integer(), server_default="0", nullable=False),
        sa.Column("interaction_count", sa.Integer(), server_default="0", nullable=False),
        sa.Column("importance", sa.Double(), server_default="0.5", nullable=False),
        sa.Column("onboarded", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("last_interaction_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("update_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("contacts_in_order", "contacts", ["tenant", "ordinal"], schema="contacts")
    op.create_index(
        "contacts_one_guardian",
        "contacts",
        ["tenant"],
        unique=True,
        schema="contacts",
        postgresql_where=sa.text("role = 1"),
    )
    op.create_table(
        "channels",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("contact", sa.Text(), server_default="", nullable=False),
        sa.Column("type", sa.Text(), server_default="", nullable=False),
        sa.Column("address", sa.Text(), server_default="", nullable=False),
        sa.Column("external_user_id", sa.Text(), server_default="", nullable=False),
        sa.Column("external_chat_id", sa.Text(), server_default="", nullable=False),
        sa.Column("status", sa.Integer(), server_default="0", nullable=False),
        sa.Column("policy", sa.Integer(), server_default="0", nullable=False),
        sa.Column("is_primary", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("verify_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("last_seen_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("channels_by_address", "channels", ["tenant", "type", "address"], schema="contacts")
    op.create_index("channels_by_contact", "channels", ["tenant", "contact"], schema="contacts")
    op.create_index(
        "channels_by_identity",
        "channels",
        ["tenant", "type", "external_user_id"],
        unique=True,
        schema="contacts",
        postgresql_where=sa.text("external_user_id <> ''"),
    )
    op.create_index("channels_in_order", "channels", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "chats",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("channel_type", sa.Text(), nullable=False),
        sa.Column("chat_id", sa.Text(), nullable=False),
        sa.Column("first_user", sa.Text(), server_default="", nullable=False),
        sa.Column("others_write", sa.Boolean(), server_default="false", nullable=False),
        sa.PrimaryKeyConstraint("tenant", "channel_type", "chat_id"),
        schema="contacts",
    )
    op.create_table(
        "arrivals",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("refusal", sa.Text(), server_default="", nullable=False),
        sa.Column("reply", sa.Text(), server_default="", nullable=False),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("arrivals_by_age", "arrivals", ["create_time"], schema="contacts")
    op.create_table(
        "requests",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("channel_type", sa.Text(), server_default="", nullable=False),
        sa.Column("external_user_id", sa.Text(), server_default="", nullable=False),
        sa.Column("external_chat_id", sa.Text(), server_default="", nullable=False),
        sa.Column("display_name", sa.Text(), server_default="", nullable=False),
        sa.Column("state", sa.Integer(), server_default="0", nullable=False),
        sa.Column("code_hash", sa.LargeBinary(), nullable=True),
        sa.Column("code_expire_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expire_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("check_time", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index(
        "requests_by_sender", "requests", ["tenant", "channel_type", "external_user_id"], schema="contacts"
    )
    op.create_index(
        "requests_due",
        "requests",
        ["check_time"],
        schema="contacts",
        postgresql_where=sa.text("check_time IS NOT NULL"),
    )
    op.create_index("requests_in_order", "requests", ["tenant", "ordinal"], schema="contacts")
    op.create_index("requests_open", "requests", ["tenant", "expire_time"], schema="contacts")
    op.create_table(
        "invites",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("token_hash", sa.LargeBinary(), nullable=False),
        sa.Column("note", sa.Text(), server_default="", nullable=False),
        sa.Column("channel_type", sa.Text(), server_default="", nullable=False),
        sa.Column("max_uses", sa.Integer(), server_default="0", nullable=False),
        sa.Column("uses", sa.Integer(), server_default="0", nullable=False),
        sa.Column("revoked", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expire_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("invites_by_token", "invites", ["tenant", "token_hash"], schema="contacts")
    op.create_index("invites_in_order", "invites", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "verifications",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("channel_type", sa.Text(), server_default="", nullable=False),
        sa.Column("external_user_id", sa.Text(), server_default="", nullable=False),
        sa.Column("method", sa.Text(), server_default="", nullable=False),
        sa.Column("outcome", sa.Text(), server_default="", nullable=False),
        sa.Column("counts", sa.Boolean(), server_default="false", nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("verifications_by_age", "verifications", ["time"], schema="contacts")
    op.create_index(
        "verifications_counted",
        "verifications",
        ["tenant", "channel_type", "external_user_id"],
        schema="contacts",
        postgresql_where=sa.text("counts"),
    )
    op.create_index("verifications_in_order", "verifications", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "lockouts",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("channel_type", sa.Text(), server_default="", nullable=False),
        sa.Column("external_user_id", sa.Text(), server_default="", nullable=False),
        sa.Column("end_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("lockouts_in_order", "lockouts", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "held",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("session", sa.Text(), server_default="", nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=True),
        sa.Column("let_through", sa.Boolean(), nullable=True),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("check_time", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("held_by_session", "held", ["tenant", "session"], schema="contacts")
    op.create_index(
        "held_due",
        "held",
        ["check_time"],
        schema="contacts",
        postgresql_where=sa.text("check_time IS NOT NULL"),
    )
    op.create_index("held_in_order", "held", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "webhooks",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("channel_type", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), server_default="", nullable=False),
        sa.Column("sealed_secret", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "channel_type"),
        schema="contacts",
    )
    op.create_table(
        "deliveries",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("type", sa.Text(), server_default="", nullable=False),
        sa.Column("subject", sa.Text(), server_default="", nullable=False),
        sa.Column("channel_type", sa.Text(), server_default="", nullable=False),
        sa.Column("chat_id", sa.Text(), server_default="", nullable=False),
        sa.Column("session", sa.Text(), server_default="", nullable=False),
        sa.Column("last_error", sa.Text(), server_default="", nullable=False),
        sa.Column("lane", sa.Text(), server_default="", nullable=False),
        sa.Column("state", sa.Integer(), server_default="0", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("sealed_data", sa.LargeBinary(), nullable=True),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column(
            "first_try_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False
        ),
        sa.Column("check_time", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("deliveries_by_age", "deliveries", ["create_time"], schema="contacts")
    op.create_index(
        "deliveries_by_lane",
        "deliveries",
        ["tenant", "lane", "ordinal"],
        schema="contacts",
        postgresql_where=sa.text("check_time IS NOT NULL"),
    )
    op.create_index("deliveries_by_session", "deliveries", ["tenant", "session"], schema="contacts")
    op.create_index(
        "deliveries_due",
        "deliveries",
        ["check_time"],
        schema="contacts",
        postgresql_where=sa.text("check_time IS NOT NULL"),
    )
    op.create_index("deliveries_in_order", "deliveries", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "audit",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("actor", sa.Text(), server_default="", nullable=False),
        sa.Column("action", sa.Text(), server_default="", nullable=False),
        sa.Column("subject", sa.Text(), server_default="", nullable=False),
        sa.Column("reason", sa.Text(), server_default="", nullable=False),
        sa.Column("detail", sa.Text(), server_default="", nullable=False),
        sa.Column("time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "id"),
        schema="contacts",
    )
    op.create_index("audit_in_order", "audit", ["tenant", "ordinal"], schema="contacts")
    op.create_table(
        "tombstones",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "session"),
        schema="contacts",
    )
