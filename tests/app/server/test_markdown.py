from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st

from jace.app.server.routes.page import html

PIECES = [
    *("<script>", "<img src=x onerror=y>", "![a](http://h.invalid/i)", "[a](javascript:x)", "[a](/api)", "![", "]("),
    *('"', ")", "<data:text/html,x>", "<https://h.invalid/'>", "```html\n", '```" onclick="x\n', "\n", "`", "&#106;"),
    "|a|\n|:-:|\n|b|\n",
]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_nothing_runs_or_loads(text):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            assert tag in ("p", "br", "a", "pre", "code", "span", "table", "thead", "tbody", "tr", "th", "td")
            assert dict(attrs).keys() <= {"href", "title", "target", "rel", "class"}
            assert dict(attrs).get("href", "https://").startswith(("http://", "https://"))

    Reader().feed(html(text))


def test_code_is_coloured_and_tables_keep_their_alignment():
    assert '<span class="t-k">def</span>' in html("```python\ndef f(): ...\n```")
    assert '<td class="right">1</td>' in html("|a|\n|-:|\n|1|")
