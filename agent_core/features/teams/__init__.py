"""Teams: workers with a reviewer, named teammates and sub-agents."""
