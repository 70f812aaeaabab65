"""The HTTP gateway: JSON in, gRPC out, and no logic of its own."""
