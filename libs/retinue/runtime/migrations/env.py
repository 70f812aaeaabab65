"""Alembic's entry point, which runs migrations inside the transaction that `migrate` opened."""

from alembic import context

given = context.config.attributes
context.configure(connection=given["connection"], version_table_schema=given["schema"])
context.run_migrations()
