"""Best of N: one task is tried several times in worktrees, and the best attempt is kept."""
