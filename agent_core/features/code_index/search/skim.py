"""Picks the files that are likeliest to answer a query by counting its words in them, far quicker than indexing."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from jace.agent_core.text.query import Query
from jace.agent_core.workspace.roles import Role, role_of, roles_asked_for

_SECONDS = 0.8
_FEWEST_FILES = 500
"""How many files are read however long that takes."""
_IN_PATH = 1.0
"""What a word in the path adds, where any number of them in the text give at most 1."""
_BYTES_PER_MATCH = 10_000
"""A file of this size needs one more match to score as a tiny one does."""


def likeliest(paths: Sequence[str], query: Query, read: Callable[[str], bytes]) -> list[str]:
    """The files that have any of the words, best first. Those that there is no time to read go by their paths."""
    words = [idea.spelling for idea in query.ideas] + [word for idea in query.ideas for word in idea.english]
    # A stem has an i for a last y.
    needles = [(word.removesuffix("i") or word).encode() for word in dict.fromkeys(words)]
    in_path = np.array([[needle in name for needle in needles] for name in (path.lower().encode() for path in paths)])
    wanted = {Role.CODE, *roles_asked_for(query.text)}
    weights = np.array([1 if role_of(path) in wanted else 0.5 for path in paths])
    in_text = np.zeros(in_path.shape)
    until = time.monotonic() + _SECONDS
    for done, at in enumerate(np.argsort(-weights * (1 + in_path.sum(axis=1)), kind="stable").tolist()):
        if done >= _FEWEST_FILES and time.monotonic() > until:
            break
        data = read(paths[at]).lower()
        counts = np.array([data.count(needle) for needle in needles])
        in_text[at] = counts / (counts + 2 + len(data) / _BYTES_PER_MATCH)
    matches = in_text + _IN_PATH * in_path
    rarity = np.log(1 + len(paths) / (1 + np.count_nonzero(matches, axis=0)))
    scores = matches @ rarity * weights
    return [paths[at] for at in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)].tolist()]
