"""Keeps every agent's conversation inside its window, and loses none of it."""
