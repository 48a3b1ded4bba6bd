"""The model's questions, in the library and in the front ends of a terminal."""

import pytest

from jace.agent_core.events import QuestionAsked
from jace.agent_core.events.questions import Answer
from jace.app.notifications import news
from support.model_server import Say, call
from support.runs import jace, results, until
from support.screen import QUICK, using
from support.terminal import ENTER, Terminal, installed


def ask(*options):
    return Say(calls=[call("ask_user", question="Which [b]database[/b]?", options=list(options))])


async def answering(agent, *answers):
    asked = []
    async for event in agent.stream("Go on."):
        if isinstance(event, QuestionAsked):
            agent.answer(event.id, answers[len(asked)])
            asked.append(event.question)
    return asked


async def test_claude_codes_questions_are_asked_one_by_one(make_agent, server):
    options = [{"label": "SQLite", "description": "One file"}, {"label": "Postgres"}]
    questions = [
        {"question": "Which database?", "header": "DB", "multiSelect": False, "options": options},
        {"question": "Which port?", "header": "Port", "multiSelect": True, "options": [{"label": "80"}]},
    ]
    server.script(Say(calls=[call("AskUserQuestion", questions=questions)]), "Done.")
    answers = Answer(choice="yes", text="Postgres"), Answer(choice="yes", text="1")
    first, second = await answering(await make_agent(answers="ask"), *answers)
    assert [option.label for option in first.options] == ["SQLite: One file", "Postgres"]
    assert second.text == "Which port?"
    assert results(server.requests[1]) == [
        "Which database?\nThe user answered: Postgres\nWhich port?\nThe user answered: 1"
    ]


@pytest.mark.parametrize("answers", ["no", "yes", "yes-or-ask"])
async def test_with_nobody_to_ask_the_model_is_told_to_choose_and_say_so(make_agent, server, answers):
    server.script(ask("A", "B"), "I chose A.")
    assert await answering(await make_agent(answers=answers)) == []
    assert "say in your answer what you chose" in results(server.requests[1])[0]


async def test_on_the_screen_a_digit_an_arrow_a_click_or_own_words_answer(make_agent, server):
    server.script(*(ask("SQLite", "Postgres", f"Option {n}") for n in range(6)), "All done.")
    async with using(await make_agent(QUICK, answers="ask")) as user:
        await user.submit("Set it up")
        await user.is_asked("Which [b]database[/b]?", "Option 0")
        user.type("２")
        await user.is_asked("Option 1")
        user.paste("2 of them")
        await user.sees("2 of them")
        user.press("enter")
        await user.is_asked("Option 2")
        user.press("down", "down", "enter")
        await user.is_asked("Option 3")
        await user.click("Option 3")
        await user.is_asked("Option 4")
        user.press("up")
        user.type("1")
        await user.until(lambda: user.app.focused.text == "1")
        user.press("enter")
        await user.is_asked("Option 5")
        user.press("escape")
        await user.sees("All done.")
    *answers, closed = [text.removeprefix("The user answered: ") for text in results(server.requests[-1])]
    assert answers == ["Postgres", "2 of them", "Option 2", "Option 3", "1"]
    assert "did not answer" in closed


def test_a_piped_line_is_a_number_or_an_answer(server, project):
    server.script(ask("3", "2", "1"), ask("A"), "Done.")
    done = jace(project, "--ui", "plain", input="Go\n1\nneither, thanks\n")
    assert "2. 2" in done.stdout
    assert results(server.requests[-1]) == ["The user answered: 3", "The user answered: neither, thanks"]


def test_under_yes_a_person_at_the_screen_is_asked_and_a_pipe_is_not(server, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0")
    server.script(ask("SQLite", "Postgres"), "All done.", ask("A"), "I chose A.", "Next done.")
    with Terminal([installed("jace-tui"), "--yes"], project) as terminal:
        terminal.wait_for_session()
        terminal.submit("Go on")
        terminal.wait_for("Postgres", "↑↓ choose")
        terminal.click("Postgres")
        terminal.wait_for("All done.")
    assert results(server.requests[1]) == ["The user answered: Postgres"]
    assert "Next done." in jace(project, "--ui", "plain", "--yes", input="Go\nNext\n").stdout
    assert "Nobody can answer" in results(server.requests[3])[0]


def test_inline_a_digit_picks_and_w_writes(server, project, monkeypatch):
    monkeypatch.setenv("JACE_UI__TYPING_PAUSE", "0.2")
    monkeypatch.setenv("JACE_UI__ANSWER_DELAY", "0.05")
    server.script(ask("3", "1"), ask("Alpha"), "All done.")
    with Terminal([installed("jace"), "--ui", "inline"], project, size=(80, 60)) as terminal:
        terminal.wait_for("scripted")
        terminal.submit("Go on")
        terminal.wait_for("w write your own")
        terminal.send("1")
        terminal.wait_for("1 Alpha   w write")
        terminal.send("w")
        terminal.wait_for("Your answer")
        terminal.send("Beta")
        terminal.wait_for("Beta")
        terminal.repeat(ENTER, lambda: "All done." in terminal.text)
    assert results(server.requests[2]) == ["The user answered: 3", "The user answered: Beta"]


async def test_a_screen_that_joins_later_gets_the_open_question(make_agent, server):
    server.script(ask("SQLite", "Postgres"), "All done.")
    agent = await make_agent(QUICK, answers="ask")
    with agent.events() as events:
        agent.submit("Set it up")
        asked = await until(events, QuestionAsked)
    assert news(asked)
    async with using(agent) as user:
        await user.is_asked("Postgres")
        user.press("enter")
        await user.sees("All done.")
    assert results(server.requests[1]) == ["The user answered: SQLite"]
