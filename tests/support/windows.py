"""The plugin that runs the tests on Windows, and skips those that need what is not there.

A test is skipped at the moment that its own code asks for such a thing, or because `NEEDS` lists it. That Jace
itself asks for something which only POSIX has is a failure.
"""

import asyncio
import ctypes
import inspect
import re
import shutil
import sys
import traceback
import uuid
from functools import cache
from pathlib import Path

import pytest

TESTS = str(Path(__file__).parent.parent)
WINE = hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
NO_BASH = "Git Bash, which cannot start programs under Wine"
NO_BIRTH = "a folder's time of creation, for which Wine gives that of its last change"
NEEDS = {
    NO_BASH: """
        test_a_killed_host_leaves_its_unread
    """,
    NO_BIRTH: """
        test_a_session_that_is_open_elsewhere_can_only_be_read
    """,
    "git": """
        _in_folders_1100_deep
        _1100_folders_deep
        test_an_edit_is_streamed_approved_as_a_diff
        test_no_repository_and_no_git_are_explained
        test_a_sound_setup_passes
        test_a_model_that_writes_its_call_as_text_passes
        test_broken_settings_are_a_finding
        test_a_folder_with_no_history_is_refused
        test_a_server_that_exits_on_the_probe_gets_the_old_handshake
        test_the_first_snapshot_is_taken_while_the_model_is_awaited
        test_without_snapshots_edited_files_are_still_saved[git
        test_clean_frees_the_store_and_another_session_carries_on
        test_what_a_killed_snapshot_left_behind
        test_the_users_global_ignore_file_counts_inside_a_repository[settings1]
        test_sessions_in_different_folders_run_side_by_side
        test_the_doctor_names_servers_and_variables_and_shows_no_value
    """,
    "POSIX's programs, such as sh and sleep": """
        workspace/test_programs.py::test_a_program_
        test_the_command_to_carry_on_works_whether
        test_restarts_back_off_and_end
        test_closing_ends_a_server_and_what_it_started
        test_no_server_outlives_a_killed_jace
        test_hooks_are_merged_only_when_args_and_if_are_the_same_too
    """,
}
"""For each thing that is lacking, parts of the ids of the tests that need it in a way that cannot be seen from here."""
_SCRIPTS_A_COMMAND = r'"execute_command",|\bexecute\('
_POSIX_SIGNS = {
    "signals": r"send_signal\(|killpg\(|os\.kill\(",
    "file modes": r"\bst_mode",
    "fork": r'os\.fork\(|get_context\("fork"\)',
    "names that are not text": r"fsdecode\(b",
}
"""What a test's source shows that it needs, unless it has a branch for Windows."""
_source = cache(inspect.getsource)
_running = None
_lacking = pytest.StashKey()
_bash_wanted = pytest.StashKey()


def _called_by_test():
    frame = sys._getframe()
    while (
        frame.f_code.co_filename == __file__ or frame.f_globals["__name__"].partition(".")[0] in sys.stdlib_module_names
    ):
        if not (frame := frame.f_back):
            return False
    return frame.f_code.co_filename.startswith(TESTS)


def _says(item, pattern):
    return bool(re.search(pattern, _source(item.function)))


def _lack(event, arguments):
    if event == "os.symlink" and WINE and _called_by_test():
        return "symbolic links, which Wine does not make"
    if event == "os.chmod" and _called_by_test():
        return "POSIX file modes"
    if event == "subprocess.Popen":
        line = arguments[1]
        program = line.split('"')[1] if line.startswith('"') else line.split()[0]
        starts_jace = program.endswith(("jace.exe", "jace-tui.exe", "\\jace")) or "jace.app.host" in line
        runs_line = program.endswith("bash.exe") or (starts_jace and _says(_running, _SCRIPTS_A_COMMAND))
        if runs_line and WINE and not _running.get_closest_marker("only_builtins"):
            return NO_BASH
        if program.lower().endswith("cmd.exe") and " /d /s " not in line:  # Jace gives those options.
            return "a POSIX shell for `shell=True`"
        if program in ("git", "sh", "bash", "tmux") and not shutil.which(program) and _called_by_test():
            return program
    return None


def _audit(event, arguments):
    if _running and event in ("os.symlink", "os.chmod", "subprocess.Popen") and (lack := _lack(event, arguments)):
        _running.stash.setdefault(_lacking, lack)
        if "bash.exe" not in str(arguments[1]) or _called_by_test():
            pytest.skip(f"needs {lack}")
        # Jace is starting it, and would not pass a skip on.
        for task in asyncio.all_tasks():
            if task.get_coro().__qualname__ == _running.function.__qualname__:
                task.cancel()
        raise OSError(lack)


def _posix_only(error):
    """The part of Python that a test's own code asked for, and that Windows has not."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    own = frame.f_code.co_filename.startswith(TESTS)
    if isinstance(error, ModuleNotFoundError) and error.name in ("fcntl", "pwd", "resource", "termios"):
        return f"POSIX's {error.name}" if own or frame.f_globals["__name__"] == "tty" else None
    if isinstance(error, AttributeError) and own and getattr(error.obj, "__name__", "") in ("os", "signal", "socket"):
        return f"POSIX's {error.obj.__name__}.{error.name}"
    return None


def pytest_configure():
    sys.addaudithook(_audit)
    write_text = Path.write_text

    def write_as_given(path, data, encoding=None, errors=None, newline=None):
        return write_text(path, data, encoding, errors, "" if newline is None and _called_by_test() else newline)

    Path.write_text = write_as_given


def pytest_collection_modifyitems(items):
    has = {NO_BASH: not WINE, NO_BIRTH: not WINE, "git": shutil.which("git")}
    for item in items:
        for lack, sign in _POSIX_SIGNS.items():
            if _says(item, sign) and not _says(item, r"os\.name"):
                item.add_marker(pytest.mark.skip(f"needs POSIX's {lack}"))
        for lack, parts in NEEDS.items():
            if not has.get(lack) and any(part in item.nodeid for part in parts.split()):
                item.add_marker(pytest.mark.skip(f"needs {lack}"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if report.failed:
        error = report.call.excinfo.value
        if lack := _posix_only(error.__cause__ or error):
            report.outcome, report.longrepr = "skipped", (str(collector.path), 0, f"needs {lack}")
    return report


@pytest.fixture(autouse=WINE)
def children_without_bash(request, home, monkeypatch, tmp_path_factory):
    if not request.node.get_closest_marker("only_builtins"):
        sign = request.node.stash[_bash_wanted] = tmp_path_factory.getbasetemp() / uuid.uuid4().hex
        monkeypatch.setenv("WINE_BASH_WANTED", str(sign))
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("wine")))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _running
    _running = item


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown():
    global _running
    _running = None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if (sign := item.stash.get(_bash_wanted, None)) and sign.exists():
        item.stash.setdefault(_lacking, NO_BASH)
    lack = item.stash.get(_lacking, None) or (call.excinfo and _posix_only(call.excinfo.value))
    if lack:
        item.stash[_lacking] = lack
        if call.when != "teardown":
            report.outcome, report.longrepr = "skipped", (str(item.path), item.location[1], f"needs {lack}")
        else:  # It was stopped halfway, so what its fixtures check does not hold.
            report.outcome, report.longrepr = "passed", None
    return report
