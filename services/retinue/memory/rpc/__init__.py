"""The handlers of the memory services."""
