from jace.agent_core.events.checks import CheckRan, CheckRow, ChecksReported
from jace.widgets.sidebar.checks import ChecksPanel


def test_the_short_status_claims_only_the_checks_that_have_run():
    panel = ChecksPanel("checks")
    panel.take(CheckRan(command="pytest", name="pytest", passed=True, files="a"))
    assert panel.in_short().plain == "✓ pytest passed"
    panel.take(CheckRan(command="ruff", name="ruff", passed=True, files="a"))
    assert panel.in_short().plain == "✓ 2 checks passed"
    panel.take(ChecksReported(rows=(CheckRow(command="pytest", name="pytest", status="passed"),)))
    assert panel.in_short().plain == "✓ checks passed"
