"""The terminal app behind `retinue chat`."""
