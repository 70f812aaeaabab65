"""The built-in tools, which read and change a workspace."""
