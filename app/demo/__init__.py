"""`jace-tui --demo`: a scripted model drives the real core on a sample project."""
