"""Runs the project's tests, linters and type checkers, and reports what they say of the files as they now are."""
