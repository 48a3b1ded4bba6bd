"""What only stands for content never reaches a file, and content that resembles it does."""

import json

import pytest

from jace.agent_core.errors import ToolError
from jace.agent_core.events.messages import Message, ToolCall
from jace.agent_core.features.compression.masking import clipped, masked
from jace.agent_core.workspace.placeholders import refuse_placeholders
from support.tool_calls import lay_out

SOURCE = "".join(f"def f{n}():\n    return {n}\n" for n in range(40))
START = "def f0():\n    return -1\n"


async def refused(hands, project, said, tool, **arguments):
    before = {path: path.read_bytes() for path in project.iterdir()}
    done = await getattr(hands, tool)(**arguments)
    assert (done.status, {path: path.read_bytes() for path in project.iterdir()}) == ("error", before)
    assert said in done.text


async def test_the_numbers_of_a_read_are_not_written(hands, project):
    lay_out(project, {"a.py": SOURCE})
    shown = (await hands.read_file(path="a.py")).text
    for path in ("a.py", "copy.py"):
        await refused(hands, project, "line number", "write_file", path=path, content=shown.replace("f1(", "g("))
    as_cat_prints = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(SOURCE.splitlines(), 1))
    await refused(hands, project, "line number", "write_file", path="a.py", content=as_cat_prints)
    for new in ("3│def g():", "def g():\n4│    print()", "7│def g():\n8│    print()"):
        await refused(hands, project, "line number", "edit_file", path="a.py", old_string="def f1():", new_string=new)


async def test_the_markers_of_a_read_are_not_written(hands, project):
    lay_out(project, {"paged": "a\nb\n", "long": "x" * 40_000, "empty": "", "gbk": "中文\n".encode("gbk")})
    for name in ("paged", "long", "empty", "gbk"):
        shown = hands.agent.whole(await hands.read_file(path=name, limit=1)).text
        await refused(hands, project, "marker", "write_file", path="new", content=shown.replace("1│", ""))


async def test_what_compression_leaves_of_a_call_or_a_result_is_not_written(hands, project):
    lay_out(project, {"a.py": "pass\n"})
    sent = ToolCall(id="c", name="write_file", arguments=json.dumps({"path": "b.py", "content": SOURCE}))
    stub = json.loads(masked(Message(role="assistant", seq=7, tool_calls=(sent,))).arguments[0])["content"]
    result = Message(role="tool", seq=8, text=SOURCE)
    for text in (stub, masked(result).text, clipped(result, 100).text):
        await refused(hands, project, "marker", "write_file", path="b.py", content=text)
        await refused(hands, project, "marker", "edit_file", path="a.py", old_string="pass", new_string=text)


async def test_rest_unchanged_is_not_written(hands, project):
    lay_out(project, {"a.py": SOURCE})
    await hands.read_file(path="a.py")
    lazy = START + "# ... rest of the file unchanged ...\n"
    await refused(hands, project, "line 3, '# ... rest", "write_file", path="a.py", content=lazy)
    await refused(hands, project, "placeholder", "edit_file", path="a.py", old_string="def f1():\n", new_string=lazy)


ANYWHERE = [
    "// ... existing code ...",
    "/* ... rest of the code remains the same ... */",
    "<!-- rest of the file unchanged -->",
    "{/* ... existing components ... */}",
    "-- ... other tests unchanged",
    "; rest of file unchanged",
    "% ... remaining sections ...",
    "REM rest of the script stays the same",
    "' Rest of the code unchanged",
    "(* ... previous definitions ... *)",
    "{# ... rest of the template ... #}",
    "[... rest of the file ...]",
    "... (rest unchanged)",
    "# (Rest of the class is unchanged)",
    "// Other methods remain unchanged",
    "// Your existing code here",
    " * ... keep existing code",
    "class A { /* ... existing methods ... */ }",
    "    pass  # rest of the function unchanged",
    "# ... omitted for brevity",
    "# ... 其余代码保持不变 ...",
    "// 其他方法不变",
    "<!-- 此处省略原有内容 -->",
    "# ……原有代码……",
    "// ...existing code...",
    "# 以下內容不變",
]
IN_PLACE_OF_LINES = [
    "...",
    "# ...",
    "    // …",
    "# unchanged",
    "// same as before",
    "# 同上",
    "Rest of file unchanged.",
]
CONTENT = [
    "    ...",
    "    def f(self) -> int: ...",
    "    x = items[..., 0]",
    "const { a, ...rest } = props;",
    "  ...rest,",
    "  [...rest]",
    "  (...existingRoutes)",
    "  ...otherProps,",
    'note = "# ... rest of the file unchanged ..."',
    '    "// ... existing code ...",',
    'assert "[Shown: lines 1-2 of 5. Go on with offset=3.]" in text',
    '# A model may write `[… removed; the recall tool rereads it: {"id":3}]` here.',
    "# The rest of the line is a comment, and the parser skips it.",
    '# Refuse a comment such as "rest of the file unchanged".',
    "# Wait for the other threads...",
    'print("Loading the rest of the file...")',
    "# 其他用户不能修改这个字段",
    "│ 1 │ apples │",
    "1│apples│3",
]


@pytest.mark.parametrize("line", ANYWHERE)
def test_a_placeholder_is_refused_in_any_comment_syntax(line):
    for old in (SOURCE, ""):
        with pytest.raises(ToolError, match="placeholder"):
            refuse_placeholders(old, f"{START}{line}\n", "a.py")
    refuse_placeholders(f"{line}\n{SOURCE}", f"{START}{line}\n", "a.py")


@pytest.mark.parametrize("line", IN_PLACE_OF_LINES)
def test_an_ordinary_comment_is_refused_only_in_the_place_of_lines_that_are_gone(line):
    refuse_placeholders(SOURCE, f"{SOURCE}{line}\n", "a.py")
    with pytest.raises(ToolError, match="placeholder"):
        refuse_placeholders(SOURCE, f"{START}{line}\n", "a.py")


@pytest.mark.parametrize("line", CONTENT)
def test_content_that_resembles_a_placeholder_may_replace_lines(line):
    refuse_placeholders(SOURCE, f"{START}{line}\n", "a.py")


async def test_documents_tests_and_tables_that_show_such_lines_are_written(hands, project):
    wanted = {
        "guide.md": "# Guide\n\nAdd:\n\n```js\n// ... existing code ...\n```\n\nA read gives:\n\n```\n1│a\n2│b\n```\n",
        "test_lazy.py": 'LAZY = """\n# ... rest of the file unchanged ...\n"""\n',
        "table.txt": "1│Ann│30\n2│Bo│25\n",
        "pairs.txt": "id│name\n1│Ann\n2│Bo\n",
    }
    for path, content in wanted.items():
        await hands.write_file(path=path, content=content)
    assert {path.name: path.read_text() for path in project.iterdir()} == wanted
    assert (await hands.edit_file(path="pairs.txt", old_string="2│Bo", new_string="2│Bo\n3│Cy")).status == "ok"
