"""Questions that the model puts to the user."""
