"""The efficiency switches and the decision service, each at its seam of a turn."""
