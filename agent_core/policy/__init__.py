"""What a tool call may do: the path fence, guards and rules."""
