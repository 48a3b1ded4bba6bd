"""Pure functions from outside text to lines of Rich segments at a width. None needs a running app."""
