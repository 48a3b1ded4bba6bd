"""`--ui plain`: lines in, lines out, and no control codes."""
