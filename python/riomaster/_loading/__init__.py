"""What both loaders share, and the one that needs no framework."""
