"""The `retinue` command and the local stack."""
