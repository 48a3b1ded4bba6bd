"""The main screens, as text. `UPDATE_SNAPSHOTS=1 scripts/test tests/app/tui/test_snapshots.py` rewrites them."""

import asyncio

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.changes import FileChange, FilesChanged, Version
from jace.agent_core.events.display import Display
from jace.agent_core.events.messages import Reply, Usage
from jace.agent_core.events.questions import Approval, Choice, Option
from support.screen import QUICK, using
from support.snapshots import matches

DIFF = (
    "@@ -41,1 +41,2 @@\n-    return subtotal\n+    discount = coupon.apply(subtotal)\n+    return subtotal - discount\n"
)
EDIT = Display(verb="Edit", subject="pricing.py", path="pricing.py", kind="diff", body=DIFF, note="+2 −1")
STATUS = ev.StatusChanged(
    model="glm-5.3", platform="glm", mode="react", permissions="ask", folder="/srv/shop", counts={"tools": 12}
)
TALK = [
    ev.UserMessage(text="Add coupon codes to checkout"),
    ev.AssistantMessage(reply=Reply(text="Coupons now apply **before** tax.\n\n- 测试已通过")),
    ev.Spent(model="glm-5.3", platform="glm", usage=Usage(input=38_000, cached=34_600, output=900), cost={"CNY": 0.21}),
    ev.ContextMeasured(
        used=38_000, window=192_000, estimated=False, compact_at=160_000, parts={"results": 27_000, "user": 11_000}
    ),
    FilesChanged(files=(FileChange(path="shop/coupons.py", added=40, after=Version(mode=0o100644)),)),
]
MODELS = tuple(
    Option(value=name, label=name, note=note, group=group, preview=f"{name} takes {note} tokens.")
    for name, note, group in (("glm-5.3", "192K", "GLM"), ("glm-5.3-air", "128K", "GLM"), ("kimi-k3", "256K", "Kimi"))
)
QUESTIONS = {
    "approval": Approval(
        call_id="1", tool="edit_file", arguments={}, risk="medium", display=EDIT, rules=("edit_file(**)",)
    ),
    "choice": Choice(topic="model", title="Switch the model", options=MODELS, current="glm-5.3-air"),
}


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_the_main_screens_look_as_they_did(make_agent, size):
    agent = await make_agent(QUICK, answers="ask")
    async with using(agent, size) as user:
        await user.sees("scripted")
        agent.emit(STATUS)
        agent.emit(ev.ContextMeasured(used=0, window=192_000, estimated=True))
        await matches(user, "welcome")
        for event in TALK:
            agent.emit(event)
        await matches(user, "conversation")
        for name, question in QUESTIONS.items():
            asking = asyncio.create_task(agent.ask(question))
            await matches(user, name)
            asking.cancel()
        await matches(user, "conversation")
        user.press("f1")
        await matches(user, "keys")
