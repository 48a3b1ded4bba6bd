"""Source files as syntax trees: their languages, definitions and chunks."""
