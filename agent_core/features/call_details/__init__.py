"""What an editor shows of a tool call and no event holds: its folder, and the whole files around a change."""
