"""The feature's slash commands."""
