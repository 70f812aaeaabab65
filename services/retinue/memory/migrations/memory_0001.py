"""Creates the schema's first tables."""

import sqlalchemy as sa
from alembic import op
from pgvector.sqlalchemy import HALFVEC

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.execute("CREATE EXTENSION IF NOT EXISTS vector")
    op.create_table(
        "entries",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("shelf", sa.BigInteger(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("author", sa.SmallInteger(), nullable=False),
        sa.Column("trust", sa.SmallInteger(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("speaker", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("says_when", sa.Boolean(), nullable=False),
        sa.Column("terms", sa.ARRAY(sa.BigInteger()), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="memory",
    )
    op.create_index(
        "entries_by_message",
        "entries",
        ["tenant", "conversation", "message_id", "part"],
        unique=True,
        schema="memory",
    )
    op.create_index("entries_by_position", "entries", ["shelf", "conversation", "position"], schema="memory")
    op.create_index("entries_by_time", "entries", ["shelf", "time"], schema="memory")
    op.create_index("entries_in_order", "entries", ["tenant", "id"], schema="memory")
    op.create_table(
        "frequencies",
        sa.Column("shelf", sa.BigInteger(), nullable=False),
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("entries", sa.Integer(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("shelf", "term"),
        schema="memory",
    )
    op.create_table(
        "postings",
        sa.Column("shelf", sa.BigInteger(), nullable=False),
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("entry", sa.BigInteger(), nullable=False),
        sa.Column("count", sa.SmallInteger(), nullable=False),
        sa.Column("length", sa.SmallInteger(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("shelf", "term", "entry"),
        schema="memory",
    )
    op.create_table(
        "shelves",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("holds", sa.Text(), nullable=False),
        sa.Column("entries", sa.BigInteger(), nullable=False),
        sa.Column("length", sa.BigInteger(), nullable=False),
        sa.Column("indexed_model", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema="memory",
    )
    op.create_index("shelves_by_scope", "shelves", ["tenant", "scope", "holds"], unique=True, schema="memory")
    op.create_index("shelves_by_size", "shelves", ["entries"], schema="memory")
    op.create_table(
        "tombstones",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "digest"),
        schema="memory",
    )
    op.create_table(
        "items",
        sa.Column("entry", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("kind", sa.SmallInteger(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("subject_key", sa.BigInteger(), nullable=False),
        sa.Column("statement_key", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.SmallInteger(), nullable=False),
        sa.Column("basis", sa.SmallInteger(), nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("importance", sa.Double(), nullable=False),
        sa.Column("mentions", sa.Integer(), nullable=False),
        sa.Column("invalid_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("superseded_by", sa.Text(), nullable=True),
        sa.Column("overrides", sa.Text(), nullable=True),
        sa.Column("merged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["entry"], ["memory.entries.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entry"),
        schema="memory",
    )
    op.create_index("items_by_id", "items", ["tenant", "id"], unique=True, schema="memory")
    op.create_index("items_by_statement", "items", ["tenant", "statement_key"], schema="memory")
    op.create_index("items_by_status", "items", ["tenant", "scope", "status", "kind"], schema="memory")
    op.create_index("items_by_subject", "items", ["tenant", "subject_key"], schema="memory")
    op.create_table(
        "mentions",
        sa.Column("entity", sa.BigInteger(), nullable=False),
        sa.Column("segment", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("is_alias", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["segment"], ["memory.entries.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entity", "segment", "key"),
        schema="memory",
    )
    op.create_index("mentions_by_name", "mentions", ["tenant", "scope", "key", "entity"], schema="memory")
    op.create_index("mentions_by_segment", "mentions", ["segment"], schema="memory")
    op.create_table(
        "relations",
        sa.Column("subject", sa.BigInteger(), nullable=False),
        sa.Column("object", sa.BigInteger(), nullable=False),
        sa.Column("predicate", sa.Text(), nullable=False),
        sa.Column("segment", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["segment"], ["memory.entries.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("subject", "object", "predicate", "segment"),
        schema="memory",
    )
    op.create_index("relations_by_object", "relations", ["object"], schema="memory")
    op.create_index("relations_by_segment", "relations", ["segment"], schema="memory")
    op.create_table(
        "vectors",
        sa.Column("entry", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("shelf", sa.BigInteger(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("vector", HALFVEC(), nullable=True),
        sa.ForeignKeyConstraint(["entry"], ["memory.entries.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("entry"),
        schema="memory",
    )
    op.create_index("vectors_by_model", "vectors", ["model"], schema="memory")
    op.create_index("vectors_by_shelf", "vectors", ["shelf", "model"], schema="memory")
    op.create_table(
        "conflicts",
        sa.Column("ordinal", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("scope", sa.Text(), nullable=False),
        sa.Column("existing", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("newcomer", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("resolution", sa.SmallInteger(), nullable=False),
        sa.Column("create_time", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("asked_in", sa.Text(), nullable=True),
        sa.Column("counted_in", sa.Text(), nullable=True),
        sa.Column("turns_since_asked", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["existing"], ["memory.items.entry"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["newcomer"], ["memory.items.entry"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("ordinal"),
        schema="memory",
    )
    op.create_index("conflicts_by_existing", "conflicts", ["existing"], schema="memory")
    op.create_index("conflicts_by_id", "conflicts", ["tenant", "id"], unique=True, schema="memory")
    op.create_index("conflicts_by_newcomer", "conflicts", ["newcomer"], schema="memory")
    op.create_index("conflicts_by_scope", "conflicts", ["tenant", "scope", "resolution"], schema="memory")
    op.create_table(
        "sources",
        sa.Column("item", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("segment", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["item"], ["memory.items.entry"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["segment"], ["memory.entries.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("item", "segment"),
        schema="memory",
    )
    op.create_index("sources_by_segment", "sources", ["segment"], schema="memory")
