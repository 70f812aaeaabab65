"""Plain values and errors that several services share. Nothing here does I/O."""
