"""What the code index decides without touching a file."""
