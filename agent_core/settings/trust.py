"""A project's own files do nothing until the user agrees to what they say.

To guard another file, read it in `load`, describe it with `consent_for`, and keep it only if `Trust.allows` says so.
The question at the start, the headless warning and `/trust` then cover it.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from jace.agent_core.settings.config import Config, Consent
from jace.agent_core.settings.keys import Key, dotted, is_secret
from jace.agent_core.settings.project_names import ProjectNames
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import revealed
from jace.agent_core.text.language import Message, tr


def consent_for(path: Path, title: str, content: Mapping[str, Any]) -> Consent:
    """The consent that a file needs. It goes by the values, so a new comment or line ending does not ask again."""
    digest = hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()
    return Consent(path, title, revealed("\n".join(_lines(content, ()))), digest)


def _lines(value: Any, key: Key) -> Iterator[str]:
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = {str(number): item for number, item in enumerate(value, 1)}
    if isinstance(value, Mapping) and value:
        for name, item in value.items():
            yield from _lines(item, (*key, name))
    # A reference is shown, because it would hand one of the user's own keys to the project's server.
    elif key and is_secret(key[-1]) and "${" not in str(value):
        yield tr("{key} = (hidden)", key=dotted(key))
    else:
        yield f"{dotted(key)} = {json.dumps(value, ensure_ascii=False, default=str)}"


class Trust(Struct):
    """Looks up the user's answers during one `load`, and collects the files that were asked about."""

    folder: Path
    """The state folder."""
    names: ProjectNames
    root: Path
    """The working folder."""
    everything: bool = False
    pending: list[Consent] = field(default_factory=list)
    trusted: list[Consent] = field(default_factory=list)

    def allows(self, consent: Consent) -> bool:
        """Whether the file may be used. It is added to `trusted` or to `pending`."""
        agreed = self.everything or self._answer(consent)
        if agreed:
            self.trusted.append(consent)
        else:
            self.pending.append(replace(consent, declined=agreed is False))
        return bool(agreed)

    def allows_file(self, what: str, folder: Path, path: Path, content: Mapping[str, Any]) -> bool:
        """Whether a file of the project that lists `what` may be used. One that lists nothing needs no consent."""
        file = path.relative_to(folder).as_posix()
        title = tr("{what} in this project's {file}", what=tr(what), file=file) + self.where(folder)
        return not content or self.allows(consent_for(path, title, content))

    def where(self, folder: Path) -> str:
        """The end of a title, for a file that is not the working folder's own."""
        return "" if folder == self.root else tr(", in {folder}", folder=revealed(str(folder)))

    def agreed_before(self, path: Path) -> bool:
        """Whether the last answer about this file was a yes, whatever it held then."""
        return self._stored(path).get("agreed") is True

    def _stored(self, path: Path) -> dict[str, Any]:
        store = _store(self.folder)
        return _answers(store, store.read()).get(str(self.names.of(path)[0]), {})

    def _answer(self, consent: Consent) -> bool | None:
        answer = self._stored(consent.path)
        return answer.get("agreed") is True if answer.get("digest") == consent.digest else None


def decide(config: Config, consent: Consent, agreed: bool) -> None:
    """Remember the answer for this content. It takes effect at the next `load`."""
    store = _store(config.folder("state"))
    with store.edit() as data:
        _answers(store, data)[str(config.names.of(consent.path)[0])] = {"digest": consent.digest, "agreed": agreed}


def _store(folder: Path) -> StateFile:
    return StateFile(folder / "trust.json")


def _answers(store: StateFile, data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    answers = data.setdefault("files", {})
    if not isinstance(answers, dict) or not all(isinstance(answer, dict) for answer in answers.values()):
        raise store.damaged(Message('"files" is not a table of answers'))
    return answers
