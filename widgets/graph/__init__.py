"""The code graph, as a tree to walk."""
