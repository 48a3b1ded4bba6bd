"""Git worktrees that start from the user's uncommitted state, and are merged back into it."""
