import re
import shutil
import subprocess

import pytest

from support.tool_calls import lay_out


@pytest.mark.parametrize(
    ("kind", "program", "name"),
    [
        ("python", "python3", "my-shop"),
        ("python", "python3", "apps/json"),
        ("python", "python3", "商店 2"),
        ("node", "npm", 'My "Shop"'),
        ("Java", "javac", "1st <shop>"),
    ],
)
async def test_the_new_project_passes_its_own_test(hands, project, kind, program, name):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    done = await hands.create_project(name=name, type=kind)
    command = done.text.rpartition("test it with: ")[2]
    ran = subprocess.run(command, shell=True, cwd=project / name, capture_output=True, text=True, check=True)
    assert re.search(r"Ran 1 test|pass 1|1 test passed", ran.stdout + ran.stderr)


async def test_nothing_is_overwritten_or_made_outside(hands, project):
    existing = {"full/notes": "mine", "file": "mine", "dots/.gitignore": "mine"}
    lay_out(project, existing)
    for name in ("full", "file", "file/under", "dots", "../outside", ""):
        assert (await hands.create_project(name=name, type="node")).status != "ok"
    assert '["java","node","python"]' in (await hands.create_project(name="new", type="cobol")).text
    files = {path.relative_to(project).as_posix(): path.read_text() for path in project.rglob("*") if path.is_file()}
    assert files == existing
    assert not (project.parent / "outside").exists()
