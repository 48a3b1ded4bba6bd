"""The history of prompts on disk."""

import multiprocessing

import pytest

from jace.agent_core.commands.prompt_history import PromptHistory
from support.tool_calls import files_in


def test_prompts_outlive_the_process_and_a_repeat_moves_to_the_end(make_config):
    for text in ("one", "两行\n文字", " ", "one"):
        PromptHistory(make_config()).add(text)
    assert PromptHistory(make_config()).load() == ["两行\n文字", "one"]


def test_the_oldest_go_first_and_a_huge_prompt_pushes_nothing_out(make_config):
    config = make_config({"prompt.history_entries": 2, "prompt.history_characters": 20})
    history = PromptHistory(config)
    for text in ("a", "b", "c", "x" * 21):
        history.add(text)
    assert history.load() == ["b", "c", "x" * 21]
    assert PromptHistory(config).load() == ["b", "c"]


def test_keys_are_not_saved(make_config):
    history = PromptHistory(make_config(JACE_API_KEY="sk-test-0123456789abcdef"))
    history.add("is sk-test-0123456789abcdef valid?")
    assert history.load() == ["is [redacted] valid?"]


def test_processes_that_write_at_once_lose_nothing(make_config):
    history = PromptHistory(make_config())

    def write(name):
        for number in range(5):
            history.add(f"{name}{number}")

    writers = [multiprocessing.get_context("fork").Process(target=write, args=(name,)) for name in "abcd"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert sorted(history.load()) == [f"{name}{number}" for name in "abcd" for number in range(5)]


@pytest.mark.parametrize(
    ("content", "problem"),
    [('{"version": 99}', "Upgrade Jace"), ("{", "damaged"), ('{"version": 1, "prompts": [1]}', "damaged")],
)
def test_an_unusable_file_is_left_alone_and_history_goes_on_in_memory(make_config, home, content, problem):
    history = PromptHistory(make_config())
    history.add("old")
    (file,) = home.glob(".jace/state/history/*.json")
    file.write_text(content)
    history.add("new")
    assert history.load() == ["new"]
    assert problem in history.problem
    assert file.read_text() == content


def test_a_command_that_sets_a_key_is_never_kept(make_config, home):
    history = PromptHistory(make_config())
    for line in (
        "/config set platforms.glm.api_key hunter2",
        "/config set platforms.x.base_url=http://x platforms.x.api_key=hunter2",
        " /confg set API_KEY 'hunter2'",
        "/config set ui.theme dark",
    ):
        history.add(line)

    assert history.load() == ["/config set ui.theme dark"]
    assert not [path for path, data in files_in(home).items() if b"hunter2" in data]
