"""Errors whose message is written for a person or a model: what happened, to what, and what to do next."""

from jace.agent_core.text.language import Message, local


class JaceError(Exception):
    """An expected failure. Front ends print the message and no traceback.

    As with a `Message`, `str` gives it in English, and `local` in the language of the person who reads it.
    """

    def __init__(self, message: "str | Message | JaceError" = "", /, **values: object) -> None:
        both = Message(message, **values) if isinstance(message, str) else message
        super().__init__(str(both))
        self.local = local(both)


class SettingsError(JaceError):
    """A bad setting or flag. The message names the file, the key and the fix."""


class DamagedFile(SettingsError):
    """A file that Jace wrote no longer has its shape."""


class NoModel(SettingsError):
    """Nothing says which model to use."""


class NoKey(SettingsError):
    """The model's provider needs a key, and has none."""


class SessionError(JaceError):
    """A session cannot be found, opened or written."""


class ToolError(JaceError):
    """A tool cannot do what was asked. The message goes back to the model."""


class SessionBusy(SessionError):
    """Another process has the session."""


class SessionClosed(JaceError):
    """A session's host was ended on purpose: by another client, or by `jace stop`."""


class HostLost(JaceError):
    """The process that ran a session has died."""

    def __init__(self, message: str, session_id: str = "") -> None:
        super().__init__(message)
        self.session_id = session_id
        """The session to resume. It is empty if nothing was stored."""
