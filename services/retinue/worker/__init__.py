"""The worker: every workflow and activity, context assembly and model calls. It has no database."""
