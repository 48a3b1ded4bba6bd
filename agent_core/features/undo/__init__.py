"""Snapshots of the project, and taking changes back."""
