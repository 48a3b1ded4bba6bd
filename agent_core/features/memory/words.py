"""Turns English and Chinese text into the terms by which facts are found. The stores hold these terms."""

import re
import unicodedata
from itertools import groupby, pairwise

from Stemmer import Stemmer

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


def terms(text: str) -> list[str]:
    """Each once. Words are stemmed. Chinese has no spaces, so any two neighbours may be a word."""
    stem = Stemmer("english", 0).stemWord  # One stemmer cannot serve two threads.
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
    """The same for texts that differ only in case, width, spacing or a full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。!")
