"""The contacts service: who is speaking, the ways in, and the outbox."""
