"""Code understanding: the index, search and the code graph."""
