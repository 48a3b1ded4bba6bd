"""The HTTP API and its web page: one more subscriber to the bus, with an agent for each thread."""
