"""An event's tag is made from its class's name, and both are public: in logs, `--output jsonl` and the library."""

import importlib
import pkgutil

from jace.agent_core import events

TAGS = """
agent_ended agent_started assistant_message attempt_ended attempt_kept attempts_started background_ended
background_queued board_ended board_set breaker_closed browser_chosen call_delta check_ran checks_reported
checks_went_stale cleared command_ran command_running committed compacted compacting context_measured deltas_withdrawn
files_changed fork_ended fork_started goal_judged inbox_changed index_progress job_ended job_started live mail_read
mail_sent masked model_changed notice pinned priced prompt_set question_answered question_asked reasoning_delta
reminder request_started retrying rewound servers_changed session_forked session_grants session_named session_started
skill_loaded spent status_changed summary_written task_changed teammate_joined text_delta tie_broken tool_finished
tool_output tool_started turn_ended turn_started user_message window_learned work_task_changed
"""


def kinds(base):
    return [each for kind in base.__subclasses__() for each in (kind, *kinds(kind))]


def test_no_event_is_renamed_or_added_unnoticed():
    for module in pkgutil.iter_modules(events.__path__, f"{events.__name__}."):
        importlib.import_module(module.name)
    ours = [kind for kind in kinds(events.Event) if kind.__module__.startswith(events.__name__)]
    assert sorted(kind.__struct_config__.tag for kind in ours) == TAGS.split()
