"""What content is, apart from where it is kept."""
