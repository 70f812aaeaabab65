"""The schema, and the columns that several of its tables have."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Identity,
    MetaData,
    Text,
    func,
    literal_column,
)

from retinue.core import scratch
from retinue.runtime.database.connections import tenant_column
from retinue.runtime.database.statements import given

SCHEMA = "sessions"
metadata = MetaData(schema=SCHEMA)
# The parameters that `Journal.key` fills.
SESSION_KEY = given("tenant", "session")


def is_scratch(session: ColumnElement[str], prefix: str = scratch.PREFIX) -> ColumnElement[bool]:
    return func.starts_with(session, literal_column(f"'{prefix}'"), type_=Boolean)


def session_key_columns() -> tuple[Column[str], Column[str]]:
    return tenant_column(primary_key=True), Column("session", Text, primary_key=True)


def ordinal_column() -> Column[int]:
    return Column("ordinal", BigInteger, Identity(), nullable=False)


def parent_column() -> Column[str]:
    """For a child session: the id of its parent."""
    return Column("parent", Text, nullable=False, server_default="")


def origin_column() -> Column[str]:
    """The database that inserted the row, to detect a restore from backup. NULL counts as this database."""
    return Column("origin", Text)
