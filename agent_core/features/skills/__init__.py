"""Skills and custom commands, from Markdown files."""
