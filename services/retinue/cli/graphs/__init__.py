"""`retinue graphs`."""
