"""A notebook is read and edited as cells, and stays valid."""

import copy
import json

import nbformat
import pytest

from support.changes import says
from support.tool_calls import Hands, lay_out

KEY = "ghp_" + "a1B2c3D4e5" * 4
PLOT = {"data": {"image/png": "iVBORw0K" * 500, "text/plain": ["<Figure size 640x480>"]}, "metadata": {}}
ERROR = {"ename": "KeyError", "evalue": "'b'", "traceback": ["\x1b[31m----> 1\x1b[0m d['b']", "KeyError: 'b'"]}


def code(name, source, *outputs):
    fields = {"execution_count": 1, "id": name, "metadata": {"tags": [name]}, "outputs": list(outputs)}
    return {"cell_type": "code", **fields, "source": source.splitlines(keepends=True)}


def printed(text):
    return {"name": "stdout", "output_type": "stream", "text": text}


def notebook(*cells, minor=5):
    return {"cells": list(cells), "metadata": {"title": "café"}, "nbformat": 4, "nbformat_minor": minor}


BOOK = notebook(
    {"cell_type": "markdown", "id": "intro", "metadata": {}, "source": ["# 销售\n", "Notes\n"]},
    code("plot", "x = 1\n# %% not a cell\nplot(x)", PLOT | {"output_type": "display_data"}),
    code("fail", "d['b'] # look", printed("".join(f"{n}\n" for n in range(99))), ERROR | {"output_type": "error"}),
)
STYLES = {
    "Jupyter": lambda book: json.dumps(book, indent=1, ensure_ascii=False) + "\n",
    "escaped": lambda book: json.dumps(book, indent=2),
    "Windows": lambda book: "\ufeff" + json.dumps(book, indent="\t", ensure_ascii=False).replace("\n", "\r\n"),
    "one line": lambda book: json.dumps(book, separators=(",", ":"), ensure_ascii=False),
}


@pytest.fixture
def cells(project):
    """Lays out the notebook, and then gives its cells as they are on disk, once they are found valid."""
    lay_out(project, {"a.ipynb": STYLES["Jupyter"](BOOK)})

    def cells(name="a.ipynb"):
        book = json.loads((project / name).read_text())
        assert not list(nbformat.validator.iter_validate(book))
        return book["cells"]

    return cells


async def test_a_read_and_a_mention_show_cells_and_short_outputs(hands, server, cells):
    text = (await hands.read_file(path="a.ipynb")).text
    assert text.startswith("1│# %% [markdown] intro\n# 销售\nNotes\n# %% [code] plot\nx = 1\n\\# %% not a cell\n")
    for said in ("plot(x)\n#out: [image/png]\n", "91 more lines", "#out: 98", "----> 1 d['b']\n#out: KeyError: 'b'"):
        assert said in text.replace("10│", "").replace("20│", "")
    assert "iVBOR" not in text
    server.script("Seen.")
    await hands.agent.send("See @a.ipynb")
    assert text in server.requests[-1]["messages"][-1]["content"]


@pytest.mark.parametrize("style", STYLES)
async def test_an_edit_changes_only_its_cell_in_the_files_own_style(hands, project, style):
    lay_out(project, {"a.ipynb": STYLES[style](BOOK)})
    done = await hands.edit_file(path="a.ipynb", old_string="x = 1", new_string='x = "é"')
    expected = copy.deepcopy(BOOK)
    expected["cells"][1] |= {"execution_count": None, "outputs": []}
    expected["cells"][1]["source"][0] = 'x = "é"\n'
    assert (project / "a.ipynb").read_bytes().decode() == STYLES[style](expected)
    assert '-x = 1\n+x = "é"\n' in done.display.body
    assert "-#out: [image/png]" in done.display.body


async def test_undo_restores_the_bytes(make_agent, server, project, cells):
    hands = Hands(await make_agent(answers="yes"), server)
    await hands.edit_file(path="a.ipynb", old_string="x = 1", new_string="x = 2")
    assert cells() != BOOK["cells"]
    await says(hands.agent, "/undo")
    assert (project / "a.ipynb").read_text() == STYLES["Jupyter"](BOOK)


async def test_cells_are_added_deleted_and_change_their_kind(hands, cells):
    edits = [
        {"old_string": "plot(x)", "new_string": "plot(x)\n\n# %%\ny = 2\n"},
        {"old_string": "# %% [markdown] intro\n# 销售\nNotes\n", "new_string": ""},
        {"old_string": "[code] fail", "new_string": "[markdown] fail"},
    ]
    await hands.edit_file(path="a.ipynb", edits=edits)
    kept, added, changed = cells()
    assert (kept, added["source"], added["outputs"]) == (BOOK["cells"][1], ["y = 2"], [])
    assert (changed["cell_type"], changed["id"], changed["metadata"]) == ("markdown", "fail", {"tags": ["fail"]})


async def test_a_rename_passes_over_headers_and_outputs(hands, project, cells):
    other = json.dumps(notebook(code("a", "x", printed("out"))))
    lay_out(project, {"b.ipynb": other, "c.ipynb": json.dumps(notebook(code("a", "out = code", printed("out"))))})
    renames = [{"old_string": word, "new_string": word.upper(), "replace_all": True} for word in ("out", "code")]
    await hands.edit_file(path="*.ipynb", edits=renames)
    assert (cells("c.ipynb")[0]["source"], (project / "b.ipynb").read_text()) == (["OUT = CODE"], other)
    await hands.edit_file(path="a.ipynb", old_string="d['b']", new_string="d['a']")
    assert cells()[2]["source"] == ["d['a'] # look"]


async def test_cells_without_ids_are_known_by_position_and_gain_none(hands, project, cells):
    old = [{key: value for key, value in cell.items() if key != "id"} for cell in BOOK["cells"]]
    lay_out(project, {"a.ipynb": json.dumps(notebook(*old, minor=2))})
    done = await hands.NotebookEdit(
        notebook_path="a.ipynb", cell_id="cell-0", new_source="import x", edit_mode="insert"
    )
    assert (cells()[2:], done.display.note) == (old[1:], "+2 −0")
    assert "new numbers" in done.text


async def test_claude_codes_notebook_edit(hands, cells):
    await hands.NotebookEdit(notebook_path="a.ipynb", cell_id="plot", new_source="# %% z")
    await hands.NotebookEdit(notebook_path="a.ipynb", cell_id="fail", new_source="", edit_mode="delete")
    await hands.NotebookEdit(notebook_path="a.ipynb", new_source="Top", edit_mode="insert", cell_type="markdown")
    assert "no cell 'x'" in (await hands.NotebookEdit(notebook_path="a.ipynb", cell_id="x", new_source="")).text
    assert [cell["source"] for cell in cells()] == [["Top"], BOOK["cells"][0]["source"], ["# %% z"]]


async def test_write_file_takes_cells_or_json(hands, cells):
    await hands.write_file(path="b.ipynb", content="# %% [markdown]\nHi\n\n# %%\nx\n# %%\nx\n")
    assert [cell["source"] for cell in cells("b.ipynb")] == [["Hi"], ["x"], ["x"]]
    assert len({cell["id"] for cell in cells("b.ipynb")}) == 3
    done = await hands.write_file(path="c.ipynb", content=json.dumps(notebook({"cell_type": "code", "source": "y"})))
    assert (cells("c.ipynb")[0]["source"], done.display.added) == ("y", 2)


async def test_what_would_not_be_a_valid_notebook_is_refused(hands, project, cells):
    bad = {
        "print(1)\n": "where a cell must start",
        "# %% [sql]\nx": "where a cell must start",
        '{"cells": [': "not valid JSON",
        json.dumps(notebook(code("a", "x", {"output_type": "stream"}))): "required property",
        json.dumps(notebook(code("a", "x"), code("a", "y"))): "one id",
    }
    for content, said in bad.items():
        assert said in (await hands.write_file(path="b.ipynb", content=content)).text
    assert not (project / "b.ipynb").exists()
    assert "outputs" in (await hands.edit_file(path="a.ipynb", old_string="image/png", new_string="x")).text
    assert cells() == BOOK["cells"]


async def test_secrets_are_masked_before_outputs_are_cut_and_survive_an_edit(hands, project, cells):
    lay_out(project, {"a.ipynb": json.dumps(notebook(code("a", f'token = "{KEY}"\nn = 1', printed("." * 140 + KEY))))})
    text = (await hands.read_file(path="a.ipynb")).text
    assert (text.count("[redacted]"), "a1B2" in text) == (2, False)
    await hands.edit_file(path="a.ipynb", old_string='"[redacted]"\nn = 1', new_string='"[redacted]"\nn = 2')
    await hands.NotebookEdit(notebook_path="a.ipynb", cell_id="a", new_source='token = "[redacted]"\nn = 3')
    assert cells()[0]["source"] == [f'token = "{KEY}"\n', "n = 3"]


async def test_a_broken_notebook_is_read_and_fixed_as_text(hands, project, cells):
    lay_out(project, {"a.ipynb": STYLES["Jupyter"](BOOK).replace("\n", "\n<<<<<<< ours\n=======\n", 1)})
    assert "plain text, because it is not valid JSON" in (await hands.read_file(path="a.ipynb")).text
    for marker in ("<<<<<<< ours\n", "=======\n"):
        await hands.edit_file(path="a.ipynb", old_string=marker, new_string="")
    assert cells() == BOOK["cells"]


async def test_an_edit_keeps_the_blank_lines_that_end_its_cell(hands, project, cells):
    lay_out(project, {"a.ipynb": json.dumps(notebook(code("one", "x = 1\n\n\n")))})
    await hands.edit_file(path="a.ipynb", old_string="x = 1", new_string="x = 2")
    assert cells()[0]["source"] == ["x = 2\n", "\n", "\n"]
