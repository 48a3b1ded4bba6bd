"""What other agents call Jace's tools and their arguments. Calls, hooks and permission rules all read this table.

It covers Claude Code, Codex, Gemini CLI, OpenCode, Qwen Code and pi. None of it is in the prompt.
"""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct, field

from jace.agent_core.errors import ToolError
from jace.agent_core.llm.call_arguments import from_text

Values = dict[str, Any]

REMARKS = ("description", "explanation", "justification", "reason")
"""Arguments that only say why a call is made, where the tool has none of that name."""
USUAL: Mapping[str, tuple[object, ...]] = {
    **dict.fromkeys(("dry_run", "force", "verbose", "run_in_background"), (False,)),
    "wait_for_previous": (True, False),
}
"""What `Aliases.usual` says, for every tool."""
_LEAST_MILLISECONDS = 1000


class Aliases(Struct, frozen=True):
    """Other agents' names for one tool and its arguments.

    Names are compared as `plain` leaves them, so `file_path` stands for `filePath` too.
    """

    claude: tuple[str, ...] = ()
    """Its names in Claude Code, which hooks and rules use as well as models."""
    others: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    """Further names in Claude Code's permission rules that cover it."""
    implied: Mapping[str, Values] = field(default_factory=dict)
    """Yet other names, each with the arguments that it stands for unless the call gives them."""
    arguments: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The other names of each argument, at any depth."""
    in_hooks: Mapping[str, str] = field(default_factory=dict)
    """Claude Code's name for an argument, under which hooks get it too."""
    usual: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """Arguments that the tool lacks, each with the values that ask for what it does anyway."""
    remarks: tuple[str, ...] = ()
    """As `REMARKS`, for this tool."""
    convert: Callable[[Values, bool], None] | None = None
    """Rewrites in place what differs in more than its name. It is told whether the tool was called by an alias."""


def plain(name: str) -> str:
    return name.lower().replace("_", "")


def tool_for(name: str) -> str | None:
    """Jace's tool that another agent calls so."""
    return _TOOLS.get(plain(name))


def aliases_of(tool: str) -> Aliases:
    return ALIASES.get(tool, NONE)


def put(values: Values, name: str, value: Any, spelled: str) -> None:
    """Set an argument that the call gave as `spelled`. Raises `ToolError` if it already has another value."""
    if (given := values.get(name)) not in (None, "", value) and value != from_text(given):
        raise ToolError(
            "{spelled} and {name} mean the same and disagree, so the call was not run. Give only {name}.",
            spelled=spelled,
            name=name,
        )
    values[name] = value


def _take(values: Values, name: str, kind: type | tuple[type, ...]) -> Any:
    """Remove an argument and return its value. One of another type stays, and is refused later."""
    for key in values:
        if plain(key) == plain(name):
            value = values[key] if kind is str else from_text(values[key])
            if isinstance(value, kind):
                del values[key]
                return value
    return None


def _timeout(values: Values, aliased: bool) -> None:
    # pi's `bash` counts seconds and OpenCode's milliseconds, so only the size tells which is meant.
    timeout = from_text(values.get("timeout"))
    if aliased and isinstance(timeout, int | float) and timeout >= _LEAST_MILLISECONDS:
        values["timeout"] = timeout / 1000
    for name in ("timeout_ms", "yield_time_ms"):
        if (milliseconds := _take(values, name, (int, float))) is not None:
            put(values, "timeout", milliseconds / 1000, name)


def _command(values: Values, aliased: bool) -> None:
    _timeout(values, aliased)
    for name in values.keys() & {"command", "cmd"}:
        words = from_text(values[name])
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            continue
        if len(words) == 3 and re.fullmatch(r"(/usr)?(/bin/)?(ba)?sh -l?c", " ".join(words[:2])):
            values[name] = words[2]
        elif len(words) > 1:
            values[name] = shlex.join(words)
        elif isinstance(values[name], list):  # As text, `[ "a" ]` is the shell's test.
            values[name] = "".join(words)


def _job(values: Values, aliased: bool) -> None:
    _timeout(values, aliased)
    if (block := _take(values, "block", bool)) is not None:
        put(values, "action", "wait" if block else "read", "block")


def _read(values: Values, aliased: bool) -> None:
    # Only the agents that say `absolute_path` count lines from 0.
    if "absolute_path" in values and (offset := _take(values, "offset", int)) is not None:
        values["offset"] = offset + 1
    if (first := _take(values, "start_line", int)) is not None:
        put(values, "offset", first, "start_line")
    first = from_text(values.get("offset")) or 1
    if isinstance(first, int) and (last := _take(values, "end_line", int)) is not None:
        if last < first:
            raise ToolError(
                "end_line {last} is before the first line, {first}. Give a later one, or leave it out.",
                last=last,
                first=first,
            )
        put(values, "limit", last - first + 1, "end_line")


def _notebook_edit(values: Values, aliased: bool) -> None:
    if "notebook_path" not in values:
        return
    names = {"cell_id": "id", "edit_mode": "mode", "cell_type": "kind"}
    cell = {ours: str(value) for theirs, ours in names.items() if (value := values.pop(theirs, None)) not in (None, "")}
    source = values.pop("new_source", "" if cell.get("mode") == "delete" else None)
    edit = {"path": values.pop("notebook_path"), "old_string": "", "new_string": source, "cell": cell}
    put(values, "edits", [edit], "notebook_path")


def _write(values: Values, aliased: bool) -> None:
    content = values.get("content")
    # Elsewhere than in a JSON file, a list of strings could as well be the file's lines.
    in_json = any(isinstance(value, str) and value.strip().endswith(".json") for value in values.values())
    lines = isinstance(content, list) and not in_json and all(isinstance(line, str) for line in content)
    if isinstance(content, dict | list) and not lines:
        values["content"] = json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def _case(values: Values, aliased: bool) -> None:
    if (sensitive := _take(values, "case_sensitive", bool)) is not None:
        put(values, "ignore_case", not sensitive, "case_sensitive")


def _grep(values: Values, aliased: bool) -> None:
    _case(values, aliased)
    if _take(values, "names_only", bool):
        put(values, "output_mode", "files_with_matches", "names_only")


def _fetch(values: Values, aliased: bool) -> None:
    # Gemini CLI has the address inside the prompt.
    urls = re.findall(r"https?://[^\s<>\"']*[^\s<>\"'.,;:!?]", str(values.get("prompt")))
    if "url" not in values and len(urls) == 1:
        values["url"] = urls[0]


def _ask(values: Values, aliased: bool) -> None:
    def flat(option: Any) -> Any:
        if not isinstance(option, dict) or "label" not in option:
            return option
        return ": ".join(str(option[key]) for key in ("label", "description") if option.get(key))

    if (questions := _take(values, "questions", list)) and all(isinstance(each, dict) for each in questions):
        values |= {**questions[0], "more": questions[1:]}
    for each in (values, *questions[1:]) if questions and "more" in values else (values,):
        if isinstance(options := from_text(each.get("options")), list):
            each["options"] = list(map(flat, options))


NONE = Aliases()
_FILE = {"path": ("file_path", "absolute_path")}
_FOLDER = {"path": ("dir_path", "directory")}
_UTF8 = {"encoding": ("utf-8", "utf8", "UTF-8", "UTF8")}
_OBEYS_IGNORE_FILES = {"respect_git_ignore": (True,), "no_ignore": (False,)}

ALIASES: Mapping[str, Aliases] = {
    "execute_command": Aliases(
        claude=("Bash",),
        others=("shell", "shell_command", "exec_command", "local_shell", "container.exec", "run_shell_command"),
        rules=("Shell", "PowerShell"),
        arguments={
            "command": ("cmd",),
            "cwd": ("workdir", "working_directory", "directory", "dir_path"),
            "background": ("run_in_background", "is_background"),
        },
        in_hooks={"background": "run_in_background"},
        usual={
            **dict.fromkeys(("tty", "with_escalated_permissions", "dangerously_disable_sandbox"), (False,)),
            "requires_approval": (False,),
            "sandbox_permissions": ("use_default",),
            "shell": ("bash", "/bin/bash", "/usr/bin/bash"),
            # A command has the environment of the shell from which the user started Jace.
            "login": (True, False),
        },
        remarks=("prefix_rule",),
        convert=_command,
    ),
    "job": Aliases(
        others=("BashOutput",),
        implied={
            **{name: {"action": "wait"} for name in ("TaskOutput", "write_stdin")},
            **{name: {"action": "stop"} for name in ("KillShell", "KillBash", "TaskStop")},
        },
        arguments={
            "id": ("bash_id", "shell_id", "task_id", "session_id", "job_id"),
            "text": ("chars", "input", "stdin"),
        },
        convert=_job,
    ),
    "read_file": Aliases(
        claude=("Read",),
        others=("view_image",),
        arguments=_FILE,
        in_hooks={"path": "file_path"},
        usual={**_UTF8, "mode": ("slice",)},
        convert=_read,
    ),
    "edit_file": Aliases(
        claude=("Edit", "MultiEdit"),
        others=("replace", "NotebookEdit"),
        arguments={
            **_FILE,
            "old_string": ("old_text",),
            "new_string": ("new_text",),
            "replace_all": ("allow_multiple",),
        },
        in_hooks={"path": "file_path"},
        remarks=("instruction",),
        convert=_notebook_edit,
    ),
    "write_file": Aliases(
        claude=("Write",),
        rules=("Edit", "MultiEdit"),
        arguments=_FILE,
        in_hooks={"path": "file_path"},
        usual={
            **_UTF8,
            "append": (False,),
            **dict.fromkeys(("overwrite", "create_dirs", "create_directories"), (True,)),
        },
        convert=_write,
    ),
    "list_dir": Aliases(
        claude=("LS",),
        others=("list", "list_directory"),
        arguments=_FOLDER,
        usual={"depth": (1,), "offset": (0, 1), "recursive": (False,)},
    ),
    "glob_files": Aliases(
        claude=("Glob",), others=("find",), arguments=_FOLDER, usual=_OBEYS_IGNORE_FILES, convert=_case
    ),
    "grep_code": Aliases(
        claude=("Grep",),
        implied={
            **{name: {"ignore_case": True} for name in ("grep_search", "search_file_content")},
            "grep_files": {"output_mode": "files_with_matches"},
        },
        arguments={
            **_FOLDER,
            "glob": ("include", "include_pattern"),
            "context": ("-C",),
            "before": ("-B",),
            "after": ("-A",),
            "ignore_case": ("-i",),
            "literal": ("fixed_strings",),
            "max_results": ("head_limit", "limit", "total_max_matches"),
        },
        usual={**_OBEYS_IGNORE_FILES, "-n": (True, False), "multiline": (False,), "offset": (0,), "recursive": (True,)},
        convert=_grep,
    ),
    "web_fetch": Aliases(
        claude=("WebFetch",), usual={"format": ("markdown", "text")}, remarks=("prompt",), convert=_fetch
    ),
    "web_search": Aliases(
        claude=("WebSearch",), others=("google_web_search",), arguments={"count": ("num_results", "max_results")}
    ),
    "sub_agent": Aliases(
        claude=("Agent", "Task"),
        arguments={"task": ("prompt",), "agent": ("subagent_type", "agent_type"), "max_steps": ("max_turns",)},
        in_hooks={"task": "prompt", "agent": "subagent_type"},
        usual={"background": (False,)},
    ),
    "ask_user": Aliases(
        claude=("AskUserQuestion",),
        others=("question", "request_user_input"),
        arguments={"options": ("choices",)},
        # The user can name several options in their own words.
        remarks=("id", "header", "type", "placeholder", "metadata", "multi_select", "multiple"),
        convert=_ask,
    ),
    "spawn_teammate": Aliases(rules=("Agent", "Task")),
    "submit_plan": Aliases(arguments={"depends_on": ("dependencies",)}, remarks=("goal", "summary")),
    "todo": Aliases(
        claude=("TodoWrite",),
        others=("write_todos", "update_plan"),
        arguments={"items": ("todos", "plan"), "title": ("content", "text", "step", "description")},
        usual={"merge": (False,)},
        remarks=("id", "priority", "active_form"),
    ),
    "load_skill": Aliases(
        claude=("Skill",), others=("activate_skill",), arguments={"name": ("skill",)}, in_hooks={"name": "skill"}
    ),
}
_TOOLS = {plain(name): tool for tool, it in ALIASES.items() for name in (*it.claude, *it.others, *it.implied)}

RULE_TOOLS: Mapping[str, tuple[str, ...]] = {
    name.lower(): tuple(tool for tool, other in ALIASES.items() if name in (*other.claude, *other.rules))
    for aliases in ALIASES.values()
    for name in (*aliases.claude, *aliases.rules)
}
"""By a tool's name in Claude Code's permission rules, in small letters, the tools that such a rule covers."""
