"""`jace eval`: measures models on tasks from the history of a repository."""
