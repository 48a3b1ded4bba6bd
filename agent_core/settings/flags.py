"""The flags that `jace` and its subcommands share."""

import argparse

from jace.agent_core.text.language import tr, tr_as


def agent_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags of everything that runs an agent. All but `--yes` reach it through the settings."""
    add = parser.add_argument_group(tr("the model, budgets and checks")).add_argument
    add("--model", metavar="NAME", help=tr("a configured model, a provider such as glm, or a model id"))
    add("--max-steps", metavar="N", help=tr("requests to the model in a turn (default with -p: 200)"))
    add("--max-cost", metavar="AMOUNT", help=tr("in the currency of the model's prices"))
    add("--check", action="append", metavar="COMMAND", help=tr("must pass before a turn is a success; repeatable"))
    add("--attempts", metavar="N", help=tr("run each task N times side by side, and keep the best"))
    add(
        "--attempt-model",
        action="append",
        metavar="NAME",
        help=tr("the attempts take these models in turn; repeatable"),
    )

    add = parser.add_argument_group(tr("permissions")).add_argument
    add("-y", "--yes", action="store_true", help=tr("answer yes to approvals; refusals and caps still hold"))
    add("--allow", action="append", metavar="RULE", help=tr("such as 'execute_command(git *)' or 'edit_file(src/**)'"))
    add("--deny", action="append", metavar="RULE", help=tr("refuse these calls, whatever allows them"))
    add("--sandbox", action="store_const", const=True, help=tr("confine commands to the project, with no network"))
    add("--add-dir", action="append", metavar="DIR", help=tr("let tools use this folder too"))


def project_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-C", "--working-dir", metavar="DIR", help=tr_as("folder", "the project"))
    add("--config", metavar="FILE", help=tr("read this in place of config.toml in JACE_HOME"))
    add("--trust", action="store_true", help=tr("use this project's own settings for this run"))
