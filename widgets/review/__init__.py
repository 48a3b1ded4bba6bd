"""The review of changes: a list of files beside one file's hunks."""
