"""Teams: workers with a reviewer, named teammates, sub-agents and worktrees."""
