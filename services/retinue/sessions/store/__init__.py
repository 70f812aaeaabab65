"""Sessions in PostgreSQL. Whatever changes a session does so with its root row locked."""
