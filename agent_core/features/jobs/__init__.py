"""Shell commands, including those that go on in the background as jobs."""
