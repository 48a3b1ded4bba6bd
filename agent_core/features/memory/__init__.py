"""What Jace remembers between sessions: facts, notes, the checkpoint and the goal."""
