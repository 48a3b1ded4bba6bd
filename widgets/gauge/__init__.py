"""How full the model's window is."""
