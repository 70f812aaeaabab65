"""The code index: what the source files of a workspace define, use and import."""
