"""Workspace history, clones and published branches. Git itself never opens the work tree."""
