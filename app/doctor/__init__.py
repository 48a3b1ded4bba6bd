"""The checks of `jace doctor`."""
