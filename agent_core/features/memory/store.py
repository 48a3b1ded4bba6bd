"""Short texts in an SQLite file, found by their English and Chinese terms. Several processes may use it at once."""

import math
import re
import sqlite3
import time
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import snowballstemmer

from jace.agent_core.errors import JaceError
from jace.agent_core.settings.atomic import LOCK_SECONDS, make_private_folder
from jace.agent_core.settings.state_file import newer_version

_FIRST_CJK = "\u2e80"
_IGNORED = frozenset(
    re.findall(
        r"\S+",
        """a about after again all also always am an and any are as at be because been before being but by can could d
        did do does doesn don each every for from had has have he hello her here hi him his how i if in into is isn it
        its just let ll m may me more most must my never no not now of off ok okay on once only or other our out over
        please re s shall she should so some such t tell than thank thanks that the their them then there these they
        this those to too under up us ve very via was we were what when where which while who why will with would yes
        you your""",
    )
)
_IGNORED_CHINESE = re.compile(
    "为什么|什么|怎么样|怎么|如何|哪里|哪个|多少|这个|那个|这些|那些|一个|一下|可以|应该|需要|必须|不要|没有|已经|还是|"
    "或者|因为|所以|如果|但是|然后|现在|总是|永远|谢谢|你好|告诉|请问|请帮|帮我|[的了吗呢吧啊是我你他她它们和也都把被这那]"
)
EVERYDAY = frozenset(
    re.findall(
        r"\S+",
        """add app call chang check code creat day explain file find first fix get give go good help keep know last
        like line list look make need new next one prefer project put read repo run say see set show start take thing
        time today two use user want way work write 1 2 3
        使用 项目 代码 文件 用户 问题 时候 进行 添加 修改 运行 今天 喜欢 一些 知道 在 用 有 要 写 请""",
    )
)
"""Terms so common in requests that sharing one says little."""
VERSION = 1
_SCHEMA = (
    "CREATE TABLE facts (id INTEGER PRIMARY KEY AUTOINCREMENT, text, saved, source, key, UNIQUE (source, key))",
    "CREATE VIRTUAL TABLE words USING fts5(terms, tokenize=ascii, detail=none, columnsize=0)",
    "CREATE VIRTUAL TABLE counts USING fts5vocab(words, row)",
    "CREATE TRIGGER forget AFTER DELETE ON facts BEGIN DELETE FROM words WHERE rowid = old.id; END",
    f"PRAGMA user_version = {VERSION}",
)
_FACTS = "SELECT id, text, saved, source FROM facts"
_POSTINGS = 3000
"""A search follows its rarest terms to this many facts, which bounds its time."""
_CANDIDATES = 60


def terms(text: str) -> list[str]:
    """A text's search terms, each once, stemmed. Chinese has no spaces, so any two neighbours may be a word."""
    stem = snowballstemmer.stemmer("english").stemWord  # One stemmer cannot serve two threads.
    found: list[str] = []
    for run in dict.fromkeys(re.findall(r"[^\W_]+", _IGNORED_CHINESE.sub(" ", folded(text)))):
        for is_cjk, letters in groupby(run, key=lambda letter: letter >= _FIRST_CJK):
            word = "".join(letters)
            if is_cjk:
                found += ["".join(pair) for pair in pairwise(word)] or [word]
            elif word not in _IGNORED:
                found.append(stem(word))
    return list(dict.fromkeys(found))


def folded(text: str) -> str:
    """Normalise a text, so that case, width, spacing and a full stop make no difference."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。!")


class Fact(NamedTuple):
    id: str
    text: str
    saved: float
    source: str = ""
    """The session that it sums up; empty for what was saved by request."""


class Store:
    """One file of facts. Call its methods in a thread."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        """Its ids start with `prefix`, which tells them from those of other stores."""
        self.path, self._prefix = path, prefix

    def add(self, texts: Iterable[str], source: str = "") -> list[tuple[Fact, bool]]:
        """Add facts, and return each with whether it is new."""
        added = []
        with self._open(write=True) as db:
            for text in texts:
                key = (source, folded(text))
                if row := db.execute(f"{_FACTS} WHERE source = ? AND key = ?", key).fetchone():
                    added.append((self._fact(*row), False))
                    continue
                now = time.time()
                number = db.execute("INSERT INTO facts VALUES (NULL, ?, ?, ?, ?)", (text, now, *key)).lastrowid
                db.execute("INSERT INTO words (rowid, terms) VALUES (?, ?)", (number, " ".join(terms(text))))
                added.append((self._fact(number, text, now, source), True))
        return added

    def remove(self, facts: Iterable[Fact]) -> None:
        with self._open(write=True) as db:
            db.executemany("DELETE FROM facts WHERE id = ?", [(fact.id.removeprefix(self._prefix),) for fact in facts])
            # Until this, the index would keep the words of what was deleted.
            db.execute("INSERT INTO words (words) VALUES ('optimize')")

    def all(self) -> list[Fact]:
        """Every fact, the oldest first."""
        with self._open() as db:
            return [self._fact(*row) for row in db.execute(f"{_FACTS} ORDER BY id")]

    def search(self, wanted: Sequence[str]) -> list[tuple[float, Fact]]:
        """The best facts, with scores in which a term that no other fact has counts as 1."""
        with self._open() as db:
            counts = dict(db.execute(f"SELECT term, doc FROM counts WHERE term IN {_places(wanted)}", wanted))
            weights = {term: _weight(term, counts[term]) for term in sorted(counts, key=counts.__getitem__)}
            rough, room = Counter[int](), _POSTINGS
            for term, weight in weights.items():
                newest = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?"
                for (number,) in db.execute(newest, (f'"{term}"', room)):
                    rough[number] += round(weight * 1000)
                if (room := room - counts[term]) <= 0:
                    break
            best = [number for number, _ in rough.most_common(_CANDIDATES)]
            query = "SELECT terms, id, text, saved, source FROM facts CROSS JOIN words ON words.rowid = id WHERE id IN"
            return [
                (sum(weights.get(term, 0.0) for term in own.split()), self._fact(*row))
                for own, *row in db.execute(f"{query} {_places(best)}", best)
            ]

    def _fact(self, number: int | None, text: str, saved: float, source: str) -> Fact:
        return Fact(f"{self._prefix}{number}", text, saved, source)

    @contextmanager
    def _open(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Open one transaction. Reading makes no file."""
        try:
            if write and not self.path.exists():
                make_private_folder(self.path.parent)
                self.path.touch(mode=0o600)
            place = self.path if write or (self.path.exists() and self.path.stat().st_size) else ":memory:"
            with closing(sqlite3.connect(place, timeout=LOCK_SECONDS, isolation_level=None)) as db:
                db.execute("PRAGMA secure_delete = ON")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > VERSION:
                    raise newer_version(self.path, version, VERSION)
                for statement in () if version else _SCHEMA:
                    db.execute(statement)
                yield db
                db.commit()
        except (sqlite3.OperationalError, OSError) as error:
            raise JaceError(
                "Cannot use the memory in {path}: {error}. The file was not changed.", path=self.path, error=error
            ) from None
        except sqlite3.DatabaseError as error:
            raise JaceError(
                "{path} is damaged: {error}. It was not changed. Restore it, or move it away to start afresh.",
                path=self.path,
                error=error,
            ) from None


def _weight(term: str, facts: int) -> float:
    return math.log(1 + 1000 / facts, 1001) / (3 if term in EVERYDAY else 1)


def _places(values: Sequence[object]) -> str:
    return f"({','.join('?' * len(values))})"
