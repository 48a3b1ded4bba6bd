"""The code graph."""

from pydantic import Field

from jace.agent_core.settings.sections.base import Section


class Graph(Section):
    """The code graph. It leaves out the same files as search."""

    confirm_seconds: float = Field(
        default=3, ge=0, description="CPU time that jedi and libcst get for a question's guesses. 0 turns them off."
    )
    max_guesses: int = Field(default=5, ge=0, description="A call that could mean more symbols gets no edge to each.")
    max_matches: int = Field(default=10, ge=1, description="Symbols of one name that are followed; the rest are named.")
    max_depth: int = Field(default=10, ge=1, le=100, description="The most steps that a question follows.")
    max_edges: int = Field(default=2000, ge=1, description="Beyond the first step, it stops at this many edges.")
    test_depth: int = Field(default=3, ge=1, description="Through how many calls /diff looks for a symbol's tests.")
    outline_tokens: int = Field(default=1500, ge=50, description="An outline's budget, unless the model gives one.")
    result_characters: int = Field(default=16_000, ge=200, description="The most that the model gets from one call.")
