"""What the model sees: from the journal to a manifest, and how a request is made smaller."""
