"""Commands, and those that go on in the background."""
