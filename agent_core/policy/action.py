"""What the gate is asked, and what it answers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from jace.agent_core.events.display import Effect, Risk
from jace.agent_core.text.language import Message

Fit = Literal["no", "maybe", "whole"]
"""How much of a call a rule matches: surely none of it, some or it is not sure, or surely all."""


class Action(Struct, frozen=True):
    """A tool call, reduced to what policy cares about."""

    tool: str
    effect: Effect
    paths: tuple[str, ...] = ()
    """Its paths as the model wrote them: absolute, or relative to the project."""
    command: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    must_ask: str | Message = ""
    """Why the user is asked, whatever the mode and the allow rules."""
    cwd: str = ""
    """The folder in which `command` starts, written like `paths`. Empty for the project's."""
    outside_sandbox: bool = False
    """Whether `command` is to run outside the sandbox of the sandboxed mode."""
    typed_in_sandbox: "Action | None" = None
    """For text that is typed into a confined job, the command that it would be if the job is a shell."""


class Verdict(Struct, frozen=True):
    outcome: Literal["allow", "ask", "deny"]
    risk: Risk
    reason: str | Message = ""
    """What decided it, for the user and the model, and for a refusal what to do instead."""
    by: Literal["policy", "rule", "mode", "hook", "user"] = "policy"
    rules: tuple[str, ...] = ()
    """With `ask`, the narrowest useful rules that would allow this kind of call."""
    secret_files: tuple[Path, ...] = ()
    """The real paths of the secret files that the call opens by name, and that no allow rule names."""
    at_risk: str | Message = ""
    """Why the risk is what it is, for the person who is asked."""
    confined: bool = False
    """Whether it was judged as a command that runs in the sandbox."""
    personal: bool = False
    """With `ask`, whether only a person may agree, and `--yes` may not."""
    for_user: str | Message = ""
    """`reason` without its warning to the model, if it has one."""
