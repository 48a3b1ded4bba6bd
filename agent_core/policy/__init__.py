"""What a tool call may do: the path guard, the command guard and the rules."""
