"""Workflows. They hold ids, sizes and reason codes, and never conversation text."""
