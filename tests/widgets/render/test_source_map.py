import pytest

from jace.themes.palette import PALETTES
from jace.widgets.render.lines import text_of
from jace.widgets.render.markdown import markdown_lines
from jace.widgets.render.source_map import SourceMap

SOURCE = """## Title

Run `make all` with **great care** and then wait a good while. 这是一段很长的中文，会被折成好几行来显示。

7. a &lt; b, 2\\*3
7. second

```python
n = 1
if n:
\tprint(n)
```

| key | note |
|---|---|
| x | the end is a long way off from here, truly |
| y | the |

the end"""


@pytest.mark.parametrize(
    ("first", "last", "copied"),
    [
        ("make all", "make all", "make all"),
        ("make", "care", "`make all` with **great care**"),
        ("then", "while.", "then wait a good while."),
        ("很长", "来显示", "很长的中文，会被折成好几行来显示"),
        ("a <", "second", "7. a &lt; b, 2\\*3\n7. second"),
        ("n = 1", "print(n)", "n = 1\nif n:\n\tprint(n)"),
        ("second", "print(n)", "7. second\n\n```python\nn = 1\nif n:\n\tprint(n)\n```"),
        ("key", "y    the", SOURCE[SOURCE.index("| key") : SOURCE.index("\n\nthe end")]),
    ],
)
def test_a_drawn_stretch_leads_back_to_its_source(first, last, copied):
    lines = markdown_lines(SOURCE, 30, PALETTES["dark"])
    rows = list(enumerate(map(text_of, lines)))
    start = next((y, row.index(first)) for y, row in rows if first in row)
    end = next((y, row.index(last) + len(last)) for y, row in rows if last in row)
    assert SourceMap(lines, SOURCE, {}).between(start, end) == copied
