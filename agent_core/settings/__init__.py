"""Settings: their schema, their sources and how they are saved."""
