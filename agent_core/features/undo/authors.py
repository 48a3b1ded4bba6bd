"""Says who changed a file while calls ran. The file system does not tell, so only what a call names is known."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jace.agent_core.features.undo.tree import Listing, within
from jace.agent_core.text import one_line


@dataclass
class Watch:
    """A call that may be changing files now."""

    call_id: str
    agent_id: str
    turn: int
    title: str
    paths: list[str] = field(default_factory=list)
    """Saved one by one: what an edit changes, or what a command names and a snapshot may lack."""
    at_risk: list[str] = field(default_factory=list)
    """What a command may remove or overwrite. It is saved in full, with what is ignored or large in it."""
    unsaved: dict[str, str] = field(default_factory=dict)
    """By path, why something that a command writes must not be saved."""
    excluded: list[str] = field(default_factory=list)
    """Those of `unsaved` that it may remove or overwrite."""
    edit: bool = False
    """It changes `paths` and nothing else."""
    before: Listing = field(default_factory=dict)
    """Of an edit, its paths as they were."""
    written: set[str] = field(default_factory=set)
    """The files and folders that a command plainly writes."""
    above: set[str] = field(default_factory=set)
    """The folders that hold those, which it may make on the way."""
    plain: bool = False
    """The command changes only those."""
    moves: bool = False
    """A file that it makes may be the only copy of one that it removes."""
    leaves_branch: str = ""
    """The branch from which the command starts a new one."""
    background: bool = False
    crashed: bool = False

    def names(self, path: str) -> bool:
        return self.edit or path in self.above or within(path, self.written)


@dataclass(frozen=True)
class Blame:
    call_id: str
    agent_id: str
    unclear: str = ""
    suspects: tuple[str, ...] = ()


def blame(path: str, gone: bool, watches: Sequence[Watch]) -> Blame | None:
    """`None` where no call can have done it. `watches` are oldest first."""
    naming = [watch for watch in watches if watch.names(path)]
    in_front = [watch for watch in watches if not watch.background]
    able = [watch for watch in naming if not watch.background] or naming
    able = able or [watch for watch in watches if not watch.plain]
    if not (able or in_front):
        return None
    watch = (able or in_front)[-1]
    title = f"`{one_line(watch.title, 60)}`"
    if len(able) > 1:
        doubt = f"{title} and other commands were running at once"
    elif watch.background:
        doubt = f"{title} was running in the background"
    elif watch.crashed and not (naming and gone):
        doubt = f"Jace was killed during {title}"
    else:
        doubt = "" if naming else f"{title} was running, but does not name it"
    others = {other.agent_id for other in able} - {watch.agent_id}
    return Blame(watch.call_id, watch.agent_id, doubt, tuple(sorted(others)))
