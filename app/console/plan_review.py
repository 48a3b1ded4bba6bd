"""The review of a plan as a dialogue, with the same edits as on the full screen."""

import contextlib
import re
from typing import get_args

from msgspec.structs import replace

from jace.agent_core.events.plan_text import listed, plan_text
from jace.agent_core.events.questions import Answer, Option, PlanReview
from jace.agent_core.events.tasks import Task, TaskType
from jace.agent_core.text import one_line, revealed
from jace.agent_core.text.language import local, marked, plural, tr
from jace.app.console.dialogue import Dialogue, Dismissed, Interview, Key, Menu
from jace.widgets.plan.draft import Draft

_TYPES: tuple[TaskType, ...] = get_args(TaskType)
_NONE = "-"


class _Back(Exception):
    """The user left a field, and with it the edit."""


async def review_plan(review: PlanReview, interview: Interview) -> Answer:
    draft, dialogue = Draft(review), interview.dialogue
    title = tr("Run the rest of this plan?") if review.finished else tr("Run this plan?")
    dialogue.tell(f"{title} {one_line(review.goal)}", heading=True)
    for text in filter(None, (review.reason, review.remarks)):
        dialogue.tell(revealed(text))
    expanded, shown = False, ""
    while True:
        if (text := plan_text(draft.tasks, review.finished, expanded=expanded)) != shown:
            dialogue.tell(plural("{n} task:\n{text}", "{n} tasks:\n{text}", len(draft.tasks), text=text))
            shown = text
        try:
            answer = await interview.choose(_menu(title, expanded))
        except Dismissed:
            # With one key to a reply, that was Esc, which folds before it cancels.
            if not dialogue.one_key or interview.exhausted:
                raise
            answer = Answer(choice="fold" if expanded else "no")
        if answer.choice in ("yes", "no"):
            return draft.answer("yes") if answer.choice == "yes" else answer
        try:
            if answer.choice == "fold":
                expanded = not expanded
            elif answer.choice != "revise":
                await _change(draft, dialogue, answer.choice, answer.text)
            elif text := answer.text or await _read(dialogue, tr("What should the planner do differently?")):
                return draft.answer("revise", text)
        except ValueError as error:
            dialogue.tell(one_line(local(error), 400))
        except _Back:
            pass


def _menu(title: str, expanded: bool) -> Menu:
    keys = (
        Key("y", "yes", marked("run")),
        Key("i", "revise", marked("instruct"), takes=marked("text")),
        Key("o", "fold", marked("fold") if expanded else marked("expand"), control=True),
        Key("e", "edit", marked("edit"), takes="id"),
        Key("a", "add", marked("add")),
        Key("d", "delete", marked("delete"), takes="id"),
        Key("l", "link", marked("link"), takes="id"),
        Key("u", "undo", marked("undo")),
        Key("n", "no", marked("cancel")),
    )
    return Menu(title, keys, enter="y")


async def _change(draft: Draft, dialogue: Dialogue, change: str, task_id: str) -> None:
    if change == "undo":
        draft.undo()
    elif change == "add":
        draft.put(await _edited(dialogue, draft.blank()))
        await _link(draft, dialogue, draft.tasks[-1])
    else:
        task = draft.editable(task_id or await _which(draft, dialogue, change))
        if change == "delete":
            draft.delete(task.id)
        elif change == "link":
            await _link(draft, dialogue, task)
        else:
            draft.put(await _edited(dialogue, task))


async def _which(draft: Draft, dialogue: Dialogue, change: str) -> str:
    label = {"edit": tr("Edit which task?"), "delete": tr("Delete which task?"), "link": tr("Link which task?")}[change]
    if dialogue.one_key:
        options = [Option(value=task.id, label=f"{task.id}. {task.title}") for task in draft.tasks]
        with contextlib.suppress(Dismissed):
            return await dialogue.pick(label, options)
    # A numbered list would put its own numbers beside the ids.
    elif task_id := await _read(dialogue, tr("{question} Its id", question=label)):
        return task_id
    raise _Back


async def _edited(dialogue: Dialogue, task: Task) -> Task:
    if not (title := " ".join((await _read(dialogue, tr("Title"), task.title)).split())):
        raise ValueError(tr("A task needs a title."))
    description = await _read(dialogue, tr("Description"), task.description)
    kind = _TYPES[await _one_of(dialogue, tr("Type"), _TYPES, task.type)]
    check = await _read(dialogue, tr("Check command ({none} for none)", none=_NONE), task.check)
    worktree = await _one_of(dialogue, tr("Own worktree"), ("no", "yes"), "yes" if task.worktree else "no")
    return replace(task, title=title, description=description, type=kind, check=check, worktree=bool(worktree))


async def _link(draft: Draft, dialogue: Dialogue, task: Task) -> None:
    text = await _read(
        dialogue,
        tr("Ids that must finish before {task} ({none} for none)", task=task.id, none=_NONE),
        listed(task.depends_on),
    )
    known = {each.id for each in draft.tasks}
    parts = [part.strip() for part in re.split("[,，、]", text)]
    names = (name for part in parts for name in ([part] if part in known else part.split()))
    draft.put(replace(task, depends_on=tuple(dict.fromkeys(names))))


async def _one_of(dialogue: Dialogue, label: str, words: tuple[str, ...], current: str) -> int:
    """Ask for one of the words, or the start of one, and return its position."""
    while True:
        if dialogue.one_key:
            with contextlib.suppress(Dismissed):
                return words.index(await dialogue.pick(label, [Option(value=w, label=tr(w)) for w in words], current))
            raise _Back
        typed = (await _read(dialogue, f"{label} ({', '.join(words)})", current)).casefold()
        if found := [at for at, word in enumerate(words) if typed and word.startswith(typed)]:
            return found[0]
        dialogue.tell(tr('"{reply}" is not one of {letters}.', reply=one_line(typed, 30), letters=", ".join(words)))


async def _read(dialogue: Dialogue, label: str, text: str = "") -> str:
    if (typed := await dialogue.read(label, revealed(text))) is None:
        raise _Back
    return "" if typed.strip() == _NONE else typed.strip()
