"""The rules of sessions and turns. Nothing here does I/O."""
