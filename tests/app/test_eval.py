"""`jace eval` from a script. tests/agent_core/features/evaluation has the rest."""

from support.evals import UNASKED, Replay, evaluate, shop, stamps


def test_a_script_gets_each_models_results_and_the_checkout_is_untouched(project, server):
    fix = shop(project)
    before, replay = stamps(project), Replay(project)
    server.default = lambda body: replay(body) if body["model"] == "good" else "All tests pass."

    done = evaluate(project, "--model", "good", "--model", "idle", *UNASKED)

    assert done.returncode == 0, done.stderr
    assert [(task["commit"], task["model"], task["solved"], task["steps"]) for task in done.tasks] == [
        (fix, "good", True, 3),
        (fix, "idle", False, 1),
    ]
    assert all(task["usage"]["input"] > 0 and task["cost"] is None for task in done.tasks)
    assert stamps(project) == before
