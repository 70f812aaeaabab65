"""The local stack: PostgreSQL, Temporal and the roles as processes of this machine."""
