"""The loop, turns and the bus: what runs every agent. It imports no feature."""
