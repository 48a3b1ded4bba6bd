"""For each language: how its files are read, and how its imports find their files."""
