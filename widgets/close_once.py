"""A screen over the session that closes only once."""

from textual.screen import ModalScreen


class CloseOnceScreen(ModalScreen[str | None]):
    def action_close(self, result: str | None = None) -> None:
        # A second key or click can arrive before the screen has gone, and would close the one below.
        if self.is_active:
            self.dismiss(result)
