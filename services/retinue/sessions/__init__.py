"""The sessions service: journals, the inbox, turns, approvals and agent definitions."""
