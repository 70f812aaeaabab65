"""The adapter for the Telegram Bot API."""
