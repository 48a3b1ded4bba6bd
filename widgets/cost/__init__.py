"""What the turns have cost."""
