"""Learns the secrets of a project, and keeps them out of commits."""
