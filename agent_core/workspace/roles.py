"""Tells from a path what a file is for, since a question about code is seldom answered by its tests or changelog."""

import re
from enum import IntEnum


class Role(IntEnum):
    CODE = 0
    TEST = 1
    EXAMPLE = 2
    DOCUMENT = 3
    DATA = 4
    ASIDE = 5


_PATHS = {
    Role.TEST: r"(^|/)(tests|__tests\w*|spec|testdata|fixtures|__mocks__|e2e|src/test)/|^test/"
    r"|(^|/)(test_[^/]*|conftest|tests?)\.\w+$|[._-](test|spec)s?\.\w+$|[a-z]Tests?\.\w+$",
    Role.EXAMPLE: r"(?<!com/)(?<!org/)(?<![^/])(_?examples?|samples?|demos?|bench(es|marks?)|playground)/",
    Role.ASIDE: r"(^|/)(vendor|third_party|_?compat|legacy|deprecated)/|\.d\.ts$|package-info\.java$"
    r"|(?i:(^|/)(change(s|log)|history|license|news)(\.(md|rst|txt))?$)",
    Role.DOCUMENT: r"(?i:\.(md|markdown|mdx|rst|txt|adoc)$)",
    Role.DATA: r"(?i:\.(jsonl?|ya?ml|toml|xml|csv|tsv|ini|cfg|properties|html?|css|snap|log|svg|lock|sum|map)$)",
}
_ASKED_FOR = {
    Role.TEST: r"\b(tests?|specs?|fixtures?)\b|\btest_|测试",
    Role.EXAMPLE: r"\b(examples?|samples?|demos?|benchmarks?)\b|示例|例子",
    Role.DOCUMENT: r"\b(docs?|documentation|readme|guide|tutorial)\b|文档|说明",
    Role.ASIDE: r"\b(vendor|compat\w*|legacy|deprecated|changelog|license)\b",
}


def role_of(path: str) -> Role:
    return next((role for role, pattern in _PATHS.items() if re.search(pattern, path)), Role.CODE)


def roles_asked_for(query: str) -> list[Role]:
    return [role for role, pattern in _ASKED_FOR.items() if re.search(pattern, query, re.IGNORECASE | re.ASCII)]
