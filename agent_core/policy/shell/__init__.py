"""Command lines: what they would run, and whether it may."""
