"""Tools from installed packages."""
