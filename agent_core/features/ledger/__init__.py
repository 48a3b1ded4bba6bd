"""What every request cost, and the cap on it."""
