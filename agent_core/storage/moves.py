"""Brings a session's log up to date once its project is somewhere else."""

import os
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from jace.agent_core import events as ev
from jace.agent_core.events.changes import FileChange, FilesChanged
from jace.agent_core.events.data import encode
from jace.agent_core.events.features import SkillLoaded
from jace.agent_core.events.sessions import SessionGrants
from jace.agent_core.settings.project_names import with_new_path
from jace.agent_core.storage import codec


class Move(Struct, frozen=True):
    """Rewrites the paths that Jace itself uses in a log. What was said in the conversation stays as it was."""

    old: Path
    new: Path
    same_project: bool
    """Whether it is still the same project. If not, what the user allowed in the session is dropped."""

    def line(self, line: bytes) -> bytes:
        """Rewrite one line. One that cannot be read, or has nothing to change, stays the same to the byte."""
        event = codec.decode(line)
        return line if event is None or (moved := self._event(event)) == event else encode(moved) + b"\n"

    def _event(self, event: ev.Event) -> ev.Event:
        match event:
            case ev.PromptSet():
                return replace(event, system=self._text(event.system))
            case ev.UserMessage() | ev.ToolFinished():
                return replace(event, seen={self._path(path): digest for path, digest in event.seen.items()})
            case SkillLoaded():
                return replace(event, folder=self._path(event.folder))
            case FilesChanged():
                files, folders = (tuple(map(self._change, changes)) for changes in (event.files, event.folders))
                return replace(event, files=files, folders=folders, kept=tuple(map(self._change, event.kept)))
            case SessionGrants():
                allow, added = (event.allow, event.folders) if self.same_project else ((), ())
                return replace(
                    event,
                    allow=tuple(map(self._text, allow)),
                    deny=tuple(map(self._text, event.deny)),
                    folders=tuple(map(self._path, added)),
                )
        return event

    def _change(self, change: FileChange) -> FileChange:
        return replace(
            change, path=self._path(change.path), raw_path=os.fsencode(self._path(os.fsdecode(change.raw_path)))
        )

    def _path(self, path: str) -> str:
        return str(self.new / Path(path).relative_to(self.old)) if Path(path).is_relative_to(self.old) else path

    def _text(self, text: str) -> str:
        return with_new_path(text, self.old, self.new)
