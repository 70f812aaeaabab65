"""The rules of identity, trust and verification, with no I/O."""
