"""The user's own commands, run at points of the agent's work."""
