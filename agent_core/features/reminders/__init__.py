"""What the model is told beside the frozen prompt."""
