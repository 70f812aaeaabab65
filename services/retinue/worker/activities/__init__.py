"""Activities: each fetches, asks the domain, and stores. Each is safe to run again."""
