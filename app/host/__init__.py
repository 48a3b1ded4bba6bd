"""Runs an interactive session in a process of its own, the host, whose clients may come and go."""
