"""The content service: immutable bytes by digest."""
