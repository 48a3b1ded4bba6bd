"""The tool rename_symbol: an exact rename across the project, as one edit."""
