"""Checks a call that has no command line against the fence and the rules."""

import re

from jace.agent_core.policy.action import Action
from jace.agent_core.policy.fence import BadPath, Fence, Place, locate
from jace.agent_core.policy.findings import Findings, file_denials, subject
from jace.agent_core.policy.rule_book import RuleBook
from jace.agent_core.policy.rules import WRITES, Rule

_SITE = re.compile(r"https?://[\w.:-]+(?=[/?#]|$)")


def check_tool(action: Action, fence: Fence, book: RuleBook) -> Findings:
    reads, writes = action.effect == "read", action.effect == "write"
    found = Findings(only_reads=reads)
    try:
        places = [locate(path, fence.root) for path in action.paths]
    except BadPath as error:
        return Findings(refusal=str(error))
    for path, place in zip(action.paths, places, strict=True):
        if not (fence.readable(place) if reads else fence.folder_of(place)):
            leads = "" if path == str(place.real) else f" (it leads to {place.real})"
            return Findings(
                refusal=f"{path} is outside the project {fence.root}{leads}. Use a path inside it, "
                "or ask the user to add the folder with --add-dir."
            )
        # An edit shows lines of the file; making a new one shows nothing.
        found.note_place(place, fence, reads=not writes or place.real.exists(), writes=writes)

    denials = book.of("deny", action.tool)
    if places and (reads or writes):
        denials += [rule for rule in file_denials(book, writes=writes) if rule.pattern]
    targets: list[Place | None] = [*places] or [None]

    def covers(rule: Rule, place: Place | None) -> bool:
        if place:
            return rule.matches_path(place, fence.root)
        text = subject(action)
        if site := _SITE.match(text):
            return rule.matches_text(text) or rule.matches_text(f"{site[0].lower()}/{text[site.end() :].lstrip('/')}")
        on_root = (reads or writes) and rule.matches_path(Place(fence.root, fence.root), fence.root)
        return on_root or rule.matches_text(text)

    found.denied_by = next((rule for rule in denials for place in targets if covers(rule, place)), None)
    if reads:
        return found
    allows = book.of("allow", action.tool)
    if action.tool in WRITES:
        allows += [rule for rule in book.of("allow", *WRITES) if rule.pattern]
    for target in targets:
        if rule := next((rule for rule in allows if covers(rule, target)), None):
            found.allowed_by = rule
        else:
            found.needs.append(_rule_for(action, target, fence))
    return found


def _rule_for(action: Action, place: Place | None, fence: Fence) -> str:
    if place and action.tool in WRITES:
        folder = fence.folder_of(place) or fence.root
        return f"{WRITES[0]}({fence.show(folder / '**')})"
    if not place and action.effect == "network" and (site := _SITE.match(subject(action))):
        return f"{action.tool}({site[0].lower()}/*)"
    return action.tool
