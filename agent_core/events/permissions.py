"""What the user granted or forbade for one session."""

from jace.agent_core.events import Event


class SessionGrants(Event, frozen=True, kw_only=True):
    """All of the session's own rules and added folders. It replaces any earlier one."""

    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
