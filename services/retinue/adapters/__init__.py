"""Adapters between a channel and Retinue. Each is an ordinary client, with the scope `ingress` alone."""
