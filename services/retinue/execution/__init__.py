"""The execution service: workspaces, tools and the effect ledger."""
