"""What `@` names in a message."""
