"""`--ui inline`: the conversation in the terminal's own scrollback."""
