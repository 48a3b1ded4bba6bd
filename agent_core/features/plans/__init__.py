"""Plans: a graph of tasks, reviewed and then run side by side."""
