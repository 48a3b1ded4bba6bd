"""A queue of tasks that any running Jace works through."""
