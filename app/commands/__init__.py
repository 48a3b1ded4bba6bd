"""Slash commands that concern the terminal: its keys, layout, colours and clipboard."""
