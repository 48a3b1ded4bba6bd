"""Tells whether a message plainly asks about recent events, erring on the side of no."""

import re

_LONGEST = 200
_QUESTION = re.compile(
    r"[?？]\s*$|^\s*(what|who|when|where|which|how|did|has|is|are|any|tell me)\b|什么|哪|谁|多少|怎么样|如何|吗|是否",
    re.IGNORECASE,
)
_RECENT = re.compile(
    r"\b(latest|newest|recent(ly)?|today|tonight|yesterday|right now|last night|(this|last) (week|month|year)|news)\b"
    r"|最新|最近|今天|今日|昨天|本周|这周|上周|今年|近期|新闻",
    re.IGNORECASE,
)
_EVENT = re.compile(
    r"\b(news|happen\w*|releas\w+|version|announc\w+|launch\w*|w[io]n|score|weather|prices?|election|developments)\b"
    r"|新闻|消息|发生|发布|版本|进展|动态|比赛|冠军|天气|价格|股价|汇率",
    re.IGNORECASE,
)
_OWN_WORK = re.compile(
    r"[`@\n/\\]|\b[\w-]+\.(?!js\b)[a-z]{1,4}\b|\b(my|our|we|i|you|here|commits?|branch|repo\w*|project|files?|tests?"
    r"|logs?|function|code(base)?|build)\b|我|你|项目|仓库|提交|分支|文件|代码|测试|日志|函数",
    re.IGNORECASE | re.ASCII,
)


def is_about_recent_events(text: str) -> bool:
    """Whether to search first. The message is the query, so one about the user's work never counts."""
    text = text.strip()
    if len(text) > _LONGEST or _OWN_WORK.search(text):
        return False
    return all(pattern.search(text) for pattern in (_QUESTION, _RECENT, _EVENT))
