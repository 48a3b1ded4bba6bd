"""What commands open on the full screen. Each module is named after an `Outcome.action`, and has
`async def show(app: JaceApp, outcome: Outcome) -> None`.
"""
