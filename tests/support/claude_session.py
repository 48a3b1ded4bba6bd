"""A scripted working session with Claude, of 30 requests in four turns, for measuring what the cache saves."""

from jace.agent_core.agent import Agent
from jace.agent_core.events import Spent, ToolFinished
from jace.agent_core.events.messages import Usage
from support.model_server import Say, call

SETTINGS = {"wire": "messages", "model": "claude-sonnet-5-5", "snapshots.enabled": False}
MODULES = "cart orders prices stock tax users invoices coupons shipping refunds reports search".split()
_FUNCTION = '''def {name}_rule_{number}(order, rate={number}):
    """Apply rule {number} of {name} to each line of the order."""
    lines = [line for line in order.lines if line.kind == "{name}"]
    return sum(line.price * line.count for line in lines) * rate / 100


'''


def _write_project(root):
    """Files of 100 to 400 lines."""
    (root / "shop").mkdir()
    for at, name in enumerate(MODULES):
        functions = (_FUNCTION.format(name=name, number=number) for number in range(17 + 4 * at))
        (root / "shop" / f"{name}.py").write_text("".join(functions))


def _step(*calls):
    return Say(
        "Next I will look at how these fit together.", "The totals depend on each rule's rate. " * 12, list(calls)
    )


def _read(*names, **range_of_lines):
    return _step(*(call("read_file", path=f"shop/{name}.py", **range_of_lines) for name in names))


def _edit(name, number):
    old = f"{name}_rule_{number}(order, rate={number})"
    return _step(call("edit_file", path=f"shop/{name}.py", old_string=old, new_string=old.replace("=", "=1")))


def _grep(pattern):
    return _step(call("grep_code", pattern=pattern))


def _run(command):
    return _step(call("execute_command", command=command))


def _turns():
    answer = Say("Each rule takes its rate as a percentage, and the cart adds them up. " * 8, "That covers it.")
    yield (
        "How are totals computed?",
        [_step(call("list_dir", path="shop")), _grep("rule_3\\("), _read("cart", "orders", "prices"), _read("tax")],
        answer,
    )
    yield (
        "Raise the rates of rule 2.",
        [
            _grep("rate=2\\)"),
            _edit("cart", 2),
            _edit("orders", 2),
            _edit("prices", 2),
            _edit("tax", 2),
            _read("stock", "users"),
            _edit("stock", 2),
            _run("grep -n rate=12 shop/*.py"),
        ],
        answer,
    )
    # Twelve calls and their results are more blocks than the server looks back.
    yield (
        "Check that every module starts alike, and write down what you find.",
        [
            _read(*MODULES, limit=30),
            _read("invoices"),
            _read("coupons"),
            _grep("kind == .refunds"),
            _run("wc -l shop/*.py"),
            _step(call("write_file", path="NOTES.md", content="- Every module has one function for each rule.\n" * 40)),
        ],
        answer,
    )
    yield (
        "Do the same for rule 5 of shipping and refunds.",
        [
            _read("shipping", "refunds"),
            _edit("shipping", 5),
            _edit("refunds", 5),
            _grep("rate=15\\)"),
            _read("reports"),
            _edit("reports", 5),
            _run("grep -c rate shop/*.py"),
            _read("search"),
        ],
        answer,
    )


async def run(server, config):
    """The usage of each request, as Jace billed it. The session is closed and resumed after each turn."""
    _write_project(config.root)
    server.messages_path = "/v1/messages"
    for question, steps, answer in _turns():
        server.script(*steps, answer)
        async with Agent(config, answers="yes", resume="latest") as agent:
            summary = await agent.send(question)
            assert summary.status == "success", summary.reason
            events = list(agent.stored())
    failed = [event.text for event in events if isinstance(event, ToolFinished) and event.status != "ok"]
    assert not failed, failed
    return [event.usage for event in events if isinstance(event, Spent)]


def share_cached(usages):
    total = sum(usages, Usage())
    return total.cached / total.input
