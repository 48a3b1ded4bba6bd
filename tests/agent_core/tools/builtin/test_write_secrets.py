"""A secret that the model saw masked keeps its value when the file is changed."""

import pytest

from support.tool_calls import lay_out

KEY, OTHER = "ghp_" + "a1B2c3D4e5" * 4, "ghp_" + "Z9y8X7w6V5" * 4
BEFORE = f'color = "red"\r\ntoken = "{KEY}"\r\nspare = "{OTHER}"\r\n'


@pytest.fixture
async def shown(hands, project):
    lay_out(project, {"a.py": BEFORE})
    text = (await hands.read_file(path="a.py")).text
    assert text.count("[redacted]") == 2
    return "".join(line.rpartition("│")[2] + "\n" for line in text.split("\n"))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_a_file_that_is_written_back_keeps_its_keys(hands, project, shown, end):
    await hands.write_file(path="a.py", content=("# new\n" + shown.replace("color", "tint")).replace("\n", end))
    assert (project / "a.py").read_bytes().decode() == "# new\r\n" + BEFORE.replace("color", "tint")


EDITS = {
    "beside a mask": ('token = "[redacted]"', 'token = "[redacted]"  # ours', f'{KEY}"', f'{KEY}"  # ours'),
    "renamed": ('token = "[redacted]"', 'TOKEN = "[redacted]"', "token", "TOKEN"),
    "replaced": ('token = "[redacted]"', "token = load()", f'"{KEY}"', "load()"),
    "a part of the mask's word": ("red", "blue", "red", "blue"),
    "by its value": (KEY, "none", KEY, "none"),
}


@pytest.mark.parametrize(("old", "new", "real_old", "real_new"), EDITS.values(), ids=EDITS)
async def test_an_edit_changes_no_key_that_it_does_not_name(hands, project, shown, old, new, real_old, real_new):
    done = await hands.edit_file(path="a.py", old_string=old, new_string=new, replace_all=True)
    assert (project / "a.py").read_bytes().decode() == BEFORE.replace(real_old, real_new), done.text


async def test_an_edit_cannot_search_inside_a_key(hands, project, shown):
    done = await hands.edit_file(path="a.py", old_string=f'token = "{KEY[:8]}', new_string="x")
    assert '2│token = "[redacted]"' in done.text
    assert (project / "a.py").read_bytes().decode() == BEFORE


async def test_a_mask_is_not_copied_to_another_file_but_the_word_can_be_written(hands, project, shown):
    assert (await hands.write_file(path="b.py", content=shown)).status == "error"
    await hands.write_file(path="b.py", content='print("Logs show [redacted] for keys")\n')
    assert (project / "b.py").read_text() == 'print("Logs show [redacted] for keys")\n'


async def test_a_page_that_starts_inside_a_key_shows_none_of_it(hands, project):
    lay_out(project, {"a.py": BEFORE})
    assert KEY[-10:] not in (await hands.read_file(path="a.py", offset=2, column=15)).text
