"""Shortening noisy tool output: lines known to be routine go, and the rest stay as they are."""
