"""A migration that the release before it knows nothing of."""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "next"
down_revision = max(Path(__file__).parent.glob("sessions_[0-9]*.py")).stem.split("_")[1]


def upgrade():
    op.add_column("roots", sa.Column("added_later", sa.Text), schema="sessions")
