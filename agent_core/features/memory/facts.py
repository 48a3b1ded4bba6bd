"""Long-term memory: the project's facts and the global ones. Its methods block."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

from jace.agent_core.errors import JaceError
from jace.agent_core.features.memory.files import state_folder
from jace.agent_core.features.memory.settings import MemorySettings
from jace.agent_core.features.memory.store import Fact, Store
from jace.agent_core.features.memory.words import folded, terms
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.redact import redact
from jace.agent_core.text import printable

Scope = Literal["project", "global"]

_RELEVANT = 0.45
"""One fairly rare term scores this, and so do two everyday ones."""
_NEAR_THE_BEST = 0.25
_REQUEST_END = 600
"""Of a long request, such as one with a pasted log, this many characters from each end are searched for."""
_SECRET = r"(?i)PRIVATE KEY-----|(?:passw(?:or)?d|密码)\s*(?:[:=：是为]|is\s)\s*(?=[!-~]*[\d!@#%])[\w\"'`][!-~]{5}"


class Facts:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.stores: dict[Scope, Store] = {
            "project": Store(state_folder(config) / "facts.db"),
            "global": Store(config.folder("memory") / "global.db", "g"),
        }

    def checked(self, text: str) -> str:
        """The fact as it would be saved. Raises `JaceError` for one that may not be."""
        fact, most = " ".join(printable(text).split()), self._config.table(MemorySettings).fact_characters
        if not any(letter.isalnum() for letter in fact):
            raise JaceError("The fact is empty. Give it in a sentence.")
        if len(fact) > most:
            raise JaceError(f"Not saved: a fact has at most {most:,} characters, not {len(fact):,}. Split it.")
        if redact(fact, self._config.secrets) != fact or re.search(_SECRET, fact):
            raise JaceError(
                "Not saved: this seems to hold a key or a password, and saved facts are sent to the model. "
                "Save where the secret is kept instead."
            )
        return fact

    def save(self, text: str, scope: Scope) -> str:
        """Returns what happened, in a sentence."""
        ((fact, new),) = self.stores[scope].add([self.checked(text)])
        where = "every project" if scope == "global" else "this project"
        return f"{'Saved' if new else 'Already saved'} for {where} as #{fact.id}: {fact.text}"

    def all(self) -> list[tuple[Scope, Fact]]:
        return [(scope, fact) for scope, store in self.stores.items() for fact in store.all()]

    def search(self, query: str) -> list[tuple[Scope, Fact]]:
        """For a person: every fact that holds the query, then the best that share a term with it."""
        scopes, words = {fact: scope for scope, fact in self.all()}, folded(query)
        whole = [fact for fact in scopes if words in folded(fact.text)]
        scored = [pair for store in self.stores.values() for pair in store.search(terms(query))]
        near = [fact for _, fact in _ranked(scored) if fact in scopes]
        return [(scopes[fact], fact) for fact in dict.fromkeys([*whole, *near])]

    def remove(self, facts: list[tuple[Scope, Fact]]) -> None:
        for scope in {scope for scope, _ in facts}:
            self.stores[scope].remove(fact for its_scope, fact in facts if its_scope == scope)


def relevant(stores: Iterable[Store], request: str, report: Callable[[str], object]) -> list[Fact]:
    """The best first. A store that cannot be read is reported, and the others still answer."""
    if len(request) > 2 * _REQUEST_END:
        request = f"{request[:_REQUEST_END]} {request[-_REQUEST_END:]}"
    wanted, scored = terms(request), []
    for store in stores:
        try:
            scored += store.search(wanted)
        except JaceError as error:
            report(str(error))
    found = _ranked(scored)
    return [fact for score, fact in found if score >= max(_RELEVANT, found[0][0] * _NEAR_THE_BEST)]


def _ranked(scored: list[tuple[float, Fact]]) -> list[tuple[float, Fact]]:
    """Of equals the newest comes first, since it may correct the others."""
    return sorted(scored, key=lambda pair: (round(pair[0], 6), pair[1].saved), reverse=True)
