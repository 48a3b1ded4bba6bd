"""The HTTP API and its web page: a client of one `Session` for each thread."""
