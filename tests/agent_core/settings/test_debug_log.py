import logging
import multiprocessing
import os

import pytest

from jace.agent_core.agent import Agent
from jace.agent_core.settings.debug_log import start_debug_log

log = logging.getLogger("jace.example")


@pytest.fixture(autouse=True)
def restored_logger():
    logger = logging.getLogger("jace")
    before = logger.handlers[:], logger.propagate, logger.level
    yield
    logger.handlers[:], logger.propagate, level = before
    logger.setLevel(level)


def test_the_log_is_lazy_private_and_without_keys(make_config):
    start_debug_log(make_config(JACE_API_KEY="earlier-12345"))
    path = start_debug_log(make_config(JACE_API_KEY="current-12345"))
    log.debug("below the level")
    assert not path.parent.exists()
    log.error("sent %s", "earlier-12345", exc_info=ValueError("bad current-12345"))
    assert path.read_text().split("jace.example: ")[1:] == ["sent [redacted]\nValueError: bad [redacted]\n"]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_key_that_an_agent_is_given_later_is_masked_too(make_config):
    path = start_debug_log(make_config())
    Agent(make_config()).configure(make_config(GLM_API_KEY="later-123456"))
    log.error("sent later-123456")
    assert path.read_text().endswith("sent [redacted]\n")


def test_surplus_and_old_files_are_deleted(make_config):
    config = make_config({"log.megabytes": 1e-5, "log.keep_files": 2})
    path = start_debug_log(config)
    for number in range(5):
        log.info("record %d", number)
    assert [file.read_text()[-2] for file in sorted(path.parent.glob("debug*"))] == ["4", "3", "2"]
    os.utime(f"{path}.2", (0, 0))
    start_debug_log(make_config())
    log.info("later")
    assert sorted(file.name for file in path.parent.glob("debug*")) == ["debug.log", "debug.log.1"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_processes_rotate_one_log_without_losing_a_line(make_config):
    path = start_debug_log(make_config({"log.megabytes": 0.002, "log.keep_files": 99}))

    def write():
        for number in range(100):
            log.info("record %d", number)

    processes = [multiprocessing.get_context("fork").Process(target=write) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert sum(file.read_text().count("record") for file in path.parent.glob("debug*")) == 400


@pytest.mark.parametrize("flags", [{"log.level": "off"}, {"folders.logs": "~/file/logs"}])
def test_a_log_that_is_off_or_unwritable_is_silent(make_config, home, capsys, flags):
    (home / "file").touch()
    path = start_debug_log(make_config(flags))
    log.critical("%d", "not a number")
    assert (path.exists(), *capsys.readouterr()) == (False, "", "")
