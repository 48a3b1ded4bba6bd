"""Ways to run a turn."""
