"""Textual widgets. They learn of the core only through events."""
