from jace.agent_core.events.checks import CheckRan, CheckRow, ChecksReported
from jace.widgets.sidebar.checks import ChecksPanel


def test_the_short_status_claims_only_the_checks_that_have_run():
    panel = ChecksPanel("checks")
    panel.take(CheckRan(command="pytest", name="pytest", passed=True, files="a"))
    assert panel.in_short().plain == "✓ pytest"
    panel.take(CheckRan(command="ruff", name="ruff", passed=True, files="a"))
    assert panel.in_short().plain == "✓ 2 checks so far"
    panel.take(ChecksReported(rows=tuple(CheckRow(command=name, name=name, status="passed") for name in "ab")))
    assert panel.in_short().plain == "✓ all 2 checks"
