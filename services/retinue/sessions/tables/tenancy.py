"""Tenants' settings, and the deletion of tenants and users."""

from sqlalchemy import (
    Column,
    Index,
    LargeBinary,
    Table,
    Text,
    text,
)

from retinue.runtime.database.connections import tenant_column, time_column
from retinue.runtime.tenant_data.tables import sealed_tenants_table
from retinue.sessions.tables.schema import metadata

RUNNING_ERASURE = text("\"user\" <> ''")

tenants = Table(
    "tenants", metadata, tenant_column(primary_key=True), Column("settings", LargeBinary, nullable=False)
)

# The erasures of users. One that is over no longer names its user.
erasures = Table(
    "erasures",
    metadata,
    tenant_column(primary_key=True),
    Column("id", Text, primary_key=True),
    Column("user", Text, nullable=False),
    time_column("update_time"),
    Index("erasures_running", "tenant", "user", unique=True, postgresql_where=RUNNING_ERASURE),
)

# Here a seal is also the outbox entry for the start of the deletion's workflow.
sealed_tenants = sealed_tenants_table(metadata)

# A tenant's last deletion. Its id goes into the ids of later sessions, so that none has the id of a deleted
# session, which Temporal and the workers' caches may still know.
tenant_tombstones = Table(
    "tenant_tombstones",
    metadata,
    tenant_column(primary_key=True),
    Column("deletion", Text, nullable=False),
    time_column("create_time"),
)
