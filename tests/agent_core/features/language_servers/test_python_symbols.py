"""Which occurrences belong to a Python symbol. In each source, `OLD` is one that does, and `old` one that does not."""

from pathlib import Path

import jedi
import pytest

from jace.agent_core.features.rename.python_symbols import Refusal, Request, Symbols
from support.tool_calls import lay_out

SYMBOLS = {
    "a function, through every kind of import": {
        "pkg/a.py": '__all__ = ["OLD"]\ndef OLD(): return OLD\ndef f(old): return old\nprint(f"{OLD()} old")  # old\n',
        "pkg/__init__.py": "from .a import OLD\n__all__ = ['x']\n__all__ += ['OLD']\n",
        "b.py": "import pkg.a as m, pkg\nfrom pkg import OLD as mine\nm.OLD(); pkg.OLD(); mine()\nold = 1\n",
        "c.py": "from pkg.a import *\nOLD()\ndef f():\n    from pkg.a import OLD\n    return OLD\n",
        "e.py": "from pkg.a import OLD as OLD\n",
        "f.py": "import e\nif e: x = 1; e.OLD(); y = 2\nelif x:\n    pass\nelse:\n    z = 1\n    e.OLD()\n",
        "d.py": "def old(): ...\nold(); dict(old=1)\n",
    },
    "a variable that is bound often": {
        "a.py": "OLD = 1\nif OLD:\n    OLD += 1\ndef f():\n    global OLD\n    OLD = [old for old in OLD]\n"
        "class A:\n    old = OLD\n    other = old\n    def f(self): return OLD\n"
    },
    "a class in annotations": {
        "a.py": "class OLD:\n    def f(self, a: 'list[OLD]') -> \"OLD\": return 'old'\n",
        "b.py": "from typing import TYPE_CHECKING, Literal\nif TYPE_CHECKING:\n    from a import OLD\n"
        "x: 'OLD | None'\ny: Literal['old']\nmatch x:\n    case OLD(): pass\n",
    },
    "a method and its overrides": {
        "a.py": "class A:\n    def OLD(self): ...\n    def f(self): self.OLD()\n",
        "middle.py": "import a\nclass Middle(a.A): ...\n",
        "b.py": "from middle import Middle\nclass B(Middle):\n    def OLD(self): super().OLD()\n"
        "class Other:\n    def old(self): self.old()\ndef f(b: B, o: Other): b.OLD(), o.old(), Middle().OLD()\n",
    },
    "a property": {
        "a.py": "class A:\n    @property\n    def OLD(self): ...\n    @OLD.setter\n"
        "    def OLD(self, old): ...\nA().OLD = 1\n"
    },
    "an attribute": {
        "a.py": "class A:\n    __slots__ = ('OLD',)\n    def __init__(self, old):\n        self.OLD = old\n"
        "    def f(self):\n        self.OLD += 1\nA(old=1).OLD\n"
    },
    "a field of a dataclass": {
        "a.py": "from dataclasses import dataclass\n@dataclass\nclass A:\n    OLD: int\n",
        "b.py": "from a import A\na = A(OLD=1)\na.OLD = 2\nprint(a.OLD)\nmatch a:\n    case A(OLD=2): pass\n",
    },
    "a parameter": {
        "a.py": "class A:\n    def f(self, OLD=1): return lambda: OLD\n",
        "b.py": "from a import A\nclass B(A):\n    def f(self, OLD=2): ...\ndef g(old): A().f(OLD=old), g(old=1)\n",
    },
    "a local variable": {
        "a.py": "def f():\n    OLD = 1\n    def g():\n        nonlocal OLD\n        OLD = 2\n"
        "    try: pass\n    except Exception as OLD: pass\n",
        "b.py": "old = 1\n",
    },
    "a module and its stub": {"a.py": "def OLD(): ...\n", "a.pyi": "def OLD() -> None: ...\nclass A: old: int\n"},
    "an alias": {"a.py": "from json import loads as OLD\nOLD('')\n", "b.py": "from json import loads as old\n"},
    "more files than jedi searches": {"a.py": "def OLD(): ...\n"}
    | {f"m{number}.py": "import a\na.OLD()\n" for number in range(40)},
}


@pytest.fixture
def answer(project, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path_factory.getbasetemp() / "jedi"))

    def ask(files, line=None, owner="", new_name="new"):
        texts = {name: text.replace("OLD", "old") for name, text in files.items()}
        lay_out(project, texts)
        texts = {str(project / name): text for name, text in texts.items() if "old" in text or new_name in text}
        first = str(project / next(iter(files)))
        return Symbols(Request(str(project), [str(project)], [], texts, first, line, owner, "old", new_name)).answer()

    return ask


@pytest.mark.parametrize("case", SYMBOLS)
def test_exactly_the_symbols_occurrences_are_found(answer, project, case):
    files = SYMBOLS[case]
    line = next(at for at, row in enumerate(next(iter(files.values())).split("\n"), 1) if "OLD" in row)
    found = {name: text.replace("OLD", "old").split("\n") for name, text in files.items()}
    for path, number, column in answer(files, line)["places"]:
        rows = found[Path(path).relative_to(project).as_posix()]
        rows[number - 1] = f"{rows[number - 1][:column]}OLD{rows[number - 1][column + 3 :]}"
    assert {name: "\n".join(rows) for name, rows in found.items()} == files


def test_what_may_be_the_symbol_is_left_and_listed(answer):
    source = "class A:\n    def old(self): ...\nclass B:\n    old = 1\ndef f(x): x.old()\ngetattr(A, 'old')\n"
    source += "run('A().old()')\nprint('an old one')\n"
    found = answer({"a.py": source, "broken.py": "def old(:\n"}, owner="A")
    assert [place.line for place in found["places"]] == [2]
    left = {why: [place.line for place in places] for why, places in found["left"].items()}
    assert left == {"unknown": [5], "alike": [4], "strings": [6, 7], "unparsed": [1]}


@pytest.mark.parametrize(
    ("files", "collides"),
    [
        ({"a.py": "old = 1\ndef new(): ...\n"}, True),
        ({"a.py": "old = 1\ndef f(new): return old\n"}, True),
        ({"a.py": "old = 1\ndef f(new): return new\n"}, False),
        ({"a.py": "def f(old): return new\nnew = 1\n"}, True),
        ({"a.py": "def f(old): return old\nnew = 1\n"}, False),
        ({"a.py": "old = 1\nprint(new)\n"}, True),
        ({"a.py": "old = 1\n", "b.py": "from a import old\nimport new\n"}, True),
        ({"a.py": "old = 1\n", "b.py": "import a\nnew = a.old\n"}, False),
        ({"a.py": "old = 1\n", "b.py": "from a import *\nnew = 2\nprint(old)\n"}, True),
        ({"a.py": "class A: old = 1\n", "b.py": "import a\nclass B(a.A):\n    def f(self): self.new = 1\n"}, True),
        ({"a.py": "class A: old = 1\nclass B: new = 1\n"}, False),
    ],
)
def test_a_name_that_would_hide_it_or_be_hidden_is_a_collision(answer, files, collides):
    assert ("collisions" in answer(files)) == collides


@pytest.mark.parametrize(
    ("files", "new_name", "why"),
    [
        ({"a.py": "import old\nold.f()\n", "old.py": ""}, "new", "is a module"),
        ({"a.py": "from p import old\n", "p/__init__.py": "", "p/old.py": ""}, "new", "is a module"),
        ({"a.py": "from nowhere import old\n"}, "new", "was not found"),
        ({"a.py": "class A(dict):\n    def old(self): ...\n"}, "keys", "has a keys already"),
    ],
)
def test_what_is_not_the_projects_to_rename_is_refused(answer, files, new_name, why):
    with pytest.raises(Refusal, match=why):
        answer(files, new_name=new_name)
