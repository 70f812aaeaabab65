"""The ledger, the workspaces and what sessions have read, in PostgreSQL."""
