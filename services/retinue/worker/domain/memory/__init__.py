"""What the worker asks of memory and tells a model about it."""
