"""The hits of a code search."""
