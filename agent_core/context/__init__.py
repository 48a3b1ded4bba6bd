"""What the model sees: the prompt, the history and their size."""
