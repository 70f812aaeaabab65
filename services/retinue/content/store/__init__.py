"""The catalogue of objects, and the storages that hold their bytes."""
