"""One file for each table of config.toml."""
