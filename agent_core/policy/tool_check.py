"""Checks a call that has no command line against the path guard and the rules."""

from jace.agent_core.policy.action import Action
from jace.agent_core.policy.findings import COMMIT_REASON, Findings
from jace.agent_core.policy.path_guard import BadPath, PathGuard, Place, locate
from jace.agent_core.policy.rules import WRITES, Rule
from jace.agent_core.policy.sites import site_of


def check_tool(action: Action, found: Findings) -> None:
    found.must_ask = action.must_ask
    try:
        places = [found.guard.admit(path, writes=action.effect != "read") for path in action.paths]
    except BadPath as error:
        found.refusal = str(error)
        return
    writes = action.effect == "write"
    # A rule against write_file also holds where edit_file would create a file.
    creates = action.tool == WRITES[0] and not all(place.real.exists() for place in places)
    denials = found.rules.against(*(WRITES if creates else [action.tool]))
    if not places:
        found.restrict(next((rule for rule in denials if covers(rule, action, None, found.guard)), None))
    elif action.effect in ("read", "write"):
        denials += [rule for rule in found.file_denials(writes=writes) if rule.pattern or rule.unclear]
        denials.sort(key=lambda rule: rule.kind != "deny")
    for place in places:
        found.use(place, writes=writes, denials=denials)
    found.only_reads = action.effect == "read"
    if not found.only_reads:
        _check_allows(action, places, found)


def _check_allows(action: Action, places: list[Place], found: Findings) -> None:
    allows = found.rules.of("allow", action.tool)
    if action.tool in WRITES:
        allows += [rule for rule in found.rules.of("allow", *WRITES) if rule.pattern]
    targets: list[Place | None] = [*places] or [None]
    for place in targets:
        if rule := next((rule for rule in allows if covers(rule, action, place, found.guard)), None):
            found.allowed_by = rule
        elif action.effect == "commit":
            found.needs_own_rule[action.tool] = COMMIT_REASON
        else:
            found.needs.append(_rule_for(action, place, found.guard))


def covers(rule: Rule, action: Action, place: Place | None, guard: PathGuard) -> bool:
    if place:
        return rule.covers(place, guard)
    text = _subject(action)
    if rule.pattern and (site := site_of(text)):
        deny = rule.kind != "allow"
        return site.matches(rule.pattern, deny=deny) or (deny and rule.matches_text(text))
    on_root = action.effect in ("read", "write") and rule.covers(locate(".", guard.root), guard)
    return on_root or rule.matches_text(text)


def _subject(action: Action) -> str:
    """What a pattern is matched against for a tool that has neither paths nor a command."""
    values = (action.arguments.get("url"), *action.arguments.values())
    return next((value for value in values if isinstance(value, str)), "")


def _rule_for(action: Action, place: Place | None, guard: PathGuard) -> str:
    if place and action.tool in WRITES:
        folder = guard.folder_of(place) or guard.root
        return f"{WRITES[0]}({guard.show(folder / '**')})"
    if not place and action.effect == "network" and (site := site_of(_subject(action))):
        return f"{action.tool}({site.pattern})"
    return action.tool
