"""The conversation on screen."""

from jace.widgets.transcript.view import Transcript

__all__ = ["Transcript"]
