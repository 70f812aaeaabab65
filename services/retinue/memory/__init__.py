"""The memory service: what was said, what it means, and finding both again."""
