"""The queue of questions, with the core's real asker behind it."""

import asyncio

from msgspec.structs import replace
from textual.app import App

from jace.agent_core.events.questions import Confirm
from jace.agent_core.policy.asking import Asker
from jace.themes.palette import PALETTES
from jace.widgets.prompt.prompt import Prompt
from jace.widgets.questions.queue import QuestionQueue
from support.screen import User


class Host(App):
    def __init__(self, answer_delay):
        super().__init__()
        self.asker = Asker("ask")
        self.open = set()
        self.prompt = Prompt(8)
        self.questions = QuestionQueue(self.prompt, PALETTES["dark"], self.open.__contains__, str, 0, answer_delay)

    def compose(self):
        yield from (self.questions, self.prompt)

    def ask(self, title, agent_id="main"):
        def emit(event):
            self.open ^= {event.id}
            self.questions.apply([replace(event, agent_id=agent_id)])

        return asyncio.create_task(self.asker.ask(Confirm(topic="undo", title=title), emit))

    def on_question_modal_answered(self, message):
        self.asker.answer(message.question_id, message.answer)


async def test_concurrent_questions_queue_and_a_withdrawn_one_closes():
    app = Host(answer_delay=0)
    async with app.run_test() as pilot:
        app.questions.styles.height = 10
        user = User(app, pilot)
        first, second = app.ask("First?"), app.ask("Second?", "worker-1")
        await user.until(lambda: app.questions.armed and "First?" in app.questions.modal.border_title)
        assert app.questions.modal.border_subtitle == "1 more waiting"
        first.cancel()
        await user.until(lambda: app.questions.armed and app.questions.modal.border_title == "worker-1 asks: Second?")
        app.questions.modal.choose("yes")
        assert (await second).choice == "yes"
        await user.until(lambda: app.questions.modal is None and app.prompt.has_focus)


async def test_keys_go_to_the_prompt_until_the_modal_is_armed():
    app = Host(answer_delay=600)
    async with app.run_test() as pilot:
        user = User(app, pilot)
        asking = app.ask("First?")
        await user.until(lambda: app.questions.modal is not None)
        user.type("y")
        await user.until(lambda: app.prompt.text == "y")
        assert not asking.done()
        asking.cancel()
        await user.until(lambda: app.questions.modal is None)
