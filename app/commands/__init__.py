"""Slash commands, written once for every front end."""
