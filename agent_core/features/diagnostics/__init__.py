"""Syntax checks, formatters and linters after a write."""
