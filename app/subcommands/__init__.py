"""The subcommands of the front ends, a module for each. A feature's own are in its `subcommands.py`.

Each has a row in `flags.SUBCOMMANDS`, `arguments(parser) -> None` and `run(options, config) -> int`. One that must
work with broken settings has `run_unloaded(options, origin) -> int` instead.
"""
