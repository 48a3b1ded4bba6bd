"""What the queries for connecting a model return."""

from jace.agent_core.events.data import Data


class Provider(Data, frozen=True, kw_only=True):
    name: str
    title: str
    base_url: str
    note: str
    """Where it is, in short."""
    default_model: str
    has_key: bool
    key_hint: str
    """What to show in the empty field for its key."""


class Providers(Data, frozen=True, kw_only=True):
    rows: tuple[Provider, ...]
    file: str
    """Where the settings will be saved."""
    problem: str
    """Why the model that the settings name cannot be used."""


class Candidate(Data, frozen=True, kw_only=True):
    """A model that the user may connect. It holds no key."""

    provider: str
    base_url: str
    id: str
    window: int | None = None
    server: str = ""
    """The title of the local server at which it was found."""


class Candidates(Data, frozen=True, kw_only=True):
    models: tuple[Candidate, ...]
    problem: str = ""
    """Why the server gave no list. The models are then those that Jace knows of."""
