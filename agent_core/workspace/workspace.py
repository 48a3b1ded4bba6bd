"""One folder that agents work in, and what they share there."""

from pathlib import Path


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    async def close(self) -> None:
        """Stop every process that was started here."""
