"""The handlers of the contacts API."""
