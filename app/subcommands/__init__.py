"""`jace NAME ...`. Each module is named after a row of `flags.SUBCOMMANDS`, and has
`arguments(parser) -> None` and `run(options, config) -> int`. One that must work with broken settings
has `run_unloaded(options, origin) -> int` instead.
"""
