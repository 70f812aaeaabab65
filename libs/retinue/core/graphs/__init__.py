"""Graphs of agents: checking one, planning a run of it, and drawing it."""
