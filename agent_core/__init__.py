"""The engine. It speaks only in events and draws nothing."""
