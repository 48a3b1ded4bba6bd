"""What the checks find out about one call, before the permission mode is applied."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct, field

from jace.agent_core.policy.autorun import Autorun
from jace.agent_core.policy.path_guard import PathGuard, Place
from jace.agent_core.policy.rule_set import RuleSet
from jace.agent_core.policy.rules import READ, WRITES, Rule
from jace.agent_core.policy.shell.line import Line
from jace.agent_core.text.language import Message, marked

COMMIT_REASON = marked("Committing is a permission of its own, which no mode grants.")


class Findings(Struct):
    guard: PathGuard
    rules: RuleSet
    autorun: Callable[[], Autorun]
    """Finds the files that run unasked. It is called only for a write, since it reads files."""
    refusal: str | Message = ""
    denied_by: Rule | None = None
    asked_by: Rule | None = None
    advice: str | Message = ""
    """How the call comes to fall under the rule, where that is not obvious, and what to do instead."""
    must_ask: str | Message = ""
    """Why the user is asked, whatever the mode and the allow rules."""
    needs_own_rule: dict[str, Message] = field(default_factory=dict)
    """The allow rules that it lacks and that no mode replaces, each with the reason."""
    needs: list[str] = field(default_factory=list)
    """The other allow rules that it lacks."""
    why: str | Message = ""
    """Why it lacks them, where that is not obvious."""
    unclear: bool = False
    """Whether no rule for a part of the call could allow it."""
    only_reads: bool = False
    """Whether the call changes nothing, and so may be considered in read-only mode."""
    allowed_by: Rule | None = None
    secret_files: dict[Path, Message] = field(default_factory=dict)
    """The secret files that it opens and no rule names, each with the reason to ask."""
    written: list[Path] = field(default_factory=list)
    """The files and folders that the commands so far would put in place."""
    line: Line | None = None
    """The call's command line."""

    def restrict(self, rule: Rule | None, advice: str | Message = "") -> None:
        """Note that the call falls under a deny or ask rule."""
        if rule and rule.kind == "ask":
            self.asked_by = self.asked_by or rule
        elif rule and not self.denied_by:
            self.denied_by, self.advice = rule, advice

    def explain(self, why: Message) -> None:
        self.why = self.why or why

    def unsure(self, why: Message) -> None:
        self.unclear, self.only_reads = True, False
        self.explain(why)

    def file_denials(self, *, writes: bool) -> list[Rule]:
        """The deny rules, then the ask rules, for files. One that may not be read may not be changed either."""
        return self.rules.against(READ, *(WRITES if writes else ()))

    def first_match(self, rules: list[Rule], place: Place) -> Rule | None:
        return next((rule for rule in rules if rule.covers(place, self.guard)), None)

    def use(self, place: Place, *, writes: bool, denials: list[Rule] | None = None) -> None:
        """Note that the call reads or writes a file."""
        denials = self.file_denials(writes=writes) if denials is None else denials
        self.restrict(self.first_match(denials, place))
        if writes:
            self.protect(place)
            self.protect_autorun(place)
        # An edit shows lines of the file; making a new one shows nothing.
        if self.guard.is_secret(place) and (not writes or place.real.exists()):
            self._use_secret(place, self.rules.of("allow", READ, *(WRITES if writes else ())))

    def protect(self, place: Place, *, itself: bool = True) -> None:
        if self.guard.is_protected(place if itself else Place(place.named.parent, place.real.parent)):
            name = self.guard.show(place.named)
            self.must_ask = Message("{name} belongs to git or to Jace's settings, so a change always asks.", name=name)

    def protect_autorun(self, place: Place, *, below: bool = False) -> None:
        autorun = self.autorun()
        paths = (path for each in self.guard.with_main_copy(place) for path in (each.real, each.named))
        if not self.must_ask and (
            by := next(filter(None, (autorun.runner_of(path, below=below) for path in paths)), "")
        ):
            name = self.guard.show(place.named)
            self.must_ask = Message(
                "{name} is part of what {by} runs without a question, so a change always asks.",
                name=name,
                by=Message(by),
            )

    def naming_rule(self, place: Place, allows: list[Rule]) -> Rule | None:
        """The allow rule that spells out the file's name. One such as `src/**` was not written with it in mind."""
        names = {rule: (rule.pattern or "").rpartition("/")[2] for rule in allows}
        naming = [rule for rule, name in names.items() if name.strip("*?") and fnmatchcase(place.real.name, name)]
        return self.first_match(naming, place)

    def _use_secret(self, place: Place, allows: list[Rule]) -> None:
        if rule := self.naming_rule(place, allows):
            self.allowed_by = rule
        else:
            why = Message("{path} may hold secrets, which the model would see.", path=self.guard.show(place.named))
            self.needs_own_rule[f"{READ}({self.guard.show(place.real)})"] = self.secret_files[place.real] = why
