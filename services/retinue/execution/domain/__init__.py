"""The execution service's decisions, free of I/O."""
