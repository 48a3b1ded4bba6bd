"""Slash commands that belong to no feature, and the one way to run any."""
