import pytest

from jace.agent_core.features.web.markdown import main_content, parse, to_markdown

PROSE = "<p>Widgets are made, sold, and mended in many ways, and this sentence is long enough to count as prose.</p>"


def markdown(html):
    return to_markdown(main_content(parse(html)), ("https://docs.example/a/page",))


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (
            '<div class="highlight-python"><div><pre>if a_b:\n    <b>x</b> *= 2</pre></div></div>',
            "```python\nif a_b:\n    x *= 2\n```",
        ),
        ('<pre><code class="language-md">```sh\nls\n```</code></pre>', "````md\n```sh\nls\n```\n````"),
        ("<pre><div>a</div><div>b</div>c<br>d</pre>", "```\na\nb\nc\nd\n```"),
        ('<pre><span class="line">a</span>\n<span class="line">b</span></pre>', "```\na\nb\n```"),
        (
            '<table><tr><td class="linenos"><pre>1\n2</pre></td><td><pre>a\n b</pre></td></tr></table>',
            "```\na\n b\n```",
        ),
        ("<dl><dt>f(<em>**kw</em>)</dt><dd><pre>f()</pre></dd></dl>", "f(**kw)\n\n```\nf()\n```"),
        ("<div hidden><pre>other tab</pre></div><p hidden>unseen</p>", "```\nother tab\n```"),
        ("<table><tr><td>a|b</td><td><p>c</p><p>d</p></td></tr></table>", "|  |  |\n| --- | --- |\n| a\\|b | c<br>d |"),
        (
            '<table><tr><th colspan="2">h<tr><td rowspan="2">a<td>1<tr><td>2</table>',
            "| h |  |\n| --- | --- |\n| a | 1 |\n| a | 2 |",
        ),
        (
            '<a href="../b c">B</a> <a href="#x">X</a> <a href="javascript:f()">F</a>',
            "[B](https://docs.example/b%20c) X F",
        ),
        (
            '<h2>Sum<a class="headerlink" href="#s">¶</a></h2>2<sup>8</sup><img src="data:image/png;base64,AAAA">',
            "## Sum\n\n2^8",
        ),
    ],
)
def test_code_tables_and_links_keep_their_meaning(html, expected):
    assert markdown(f"<div>Site menu</div><main>{html}</main><footer>Legal</footer>") == expected


def test_without_a_main_element_the_article_is_picked_out():
    text = markdown(
        f'<div class="promo"><a href="/x">Buy now</a></div><div>{PROSE * 8}</div><div id="footer">Legal</div>'
    )
    assert text.count("Widgets") == 8
    assert "Buy now" not in text
    assert "Legal" not in text


def test_no_code_block_or_table_is_given_up_for_a_cleaner_page():
    entries = "".join(f"<div><div><pre>call_{n}()</pre></div></div>" for n in range(20))
    text = markdown(f"<div><div>{PROSE * 30}</div></div>{entries}<div><table><tr><td>cell</td></tr></table></div>")
    assert text.count("call_") == 20
    assert "| cell |" in text


def test_an_index_of_links_and_a_page_of_articles_are_kept_whole():
    links = "".join(f'<li><a href="/{n}">Chapter {n}</a></li>' for n in range(60))
    assert markdown(f"<div>{PROSE * 3}</div><ul>{links}</ul>").count("Chapter") == 60
    assert markdown(f"<article>{PROSE}</article>" * 3).count("Widgets") == 3


def test_endless_nesting_still_gives_the_text():
    assert "deep" in markdown("<main>" + "<div>" * 2000 + "deep")
