"""Agents and graphs as YAML, in a form that follows from the protos."""
