"""Keeps secrets out of the conversation, the logs and commits."""
