"""Instructions that the model loads when a task calls for them."""
