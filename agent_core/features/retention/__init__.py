"""Deletes old sessions."""
