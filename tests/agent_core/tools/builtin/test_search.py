import os
import subprocess

import pytest

from support.tool_calls import Hands, lay_out

TREE = {
    ".gitignore": "*.log\n!keep.log\nbuild/\n",
    ".env": "needle=secret\n",
    ".github/ci.yml": "needle\n",
    "-dash.txt": "needle\n",
    "a.log": "needle\n",
    "keep.log": "needle\n",
    "build/out.py": "needle\n",
    "blob.bin": b"needle\0\1",
    "src/.gitignore": "/made.py\n",
    "src/made.py": "needle\n",
    "src/main.py": "one\ntwo\nneedle(1)\nfour\nfive\nsix\nNeedle\nneedle end",
    "src/订单 a:1.ts": "// 订单 needle\r\n",
    "gbk.txt": "中文订单 needle\n".encode("gbk"),
    "wide.txt": "订单 needle\r\n".encode("utf-16"),
}
SEARCHES = [
    {"pattern": "needle"},
    {"pattern": "needle$"},
    {"pattern": "^needle", "context": 1},
    {"pattern": "(?i)needle", "path": "src/main.py", "context": 2, "max_results": 2},
    {"pattern": r"needle(?=\()|[[:upper:]]\w+"},
    {"pattern": "订单"},
    {"pattern": "needle", "glob": "*.{py,ts}"},
    {"pattern": "needle", "glob": "!src/**", "max_results": 3},
    {"pattern": "-e"},
]


async def grep(agent, **arguments):
    return (await agent.call("grep_code", arguments)).text


@pytest.fixture(params=[True, False], ids=["ripgrep", "python"])
async def agent(request, make_agent, project):
    lay_out(project, TREE)
    return await make_agent({"tools.ripgrep": request.param})


async def test_ripgrep_and_the_fallback_agree(make_agent, project):
    lay_out(project, TREE | {"long.txt": "needle " + "长x" * 2000})
    ripgrep, python = await make_agent(), await make_agent({"tools.ripgrep": False})
    for search in SEARCHES:
        found = await grep(ripgrep, **search)
        assert found == await grep(python, **search), search
        assert not found.startswith("Error")


async def test_a_search_leaves_out_ignored_binary_secret_and_outside_files(agent, project, home):
    lay_out(home, {"outside": "needle\n"})
    (project / "link").symlink_to(home / "outside")
    (project / "loop").symlink_to(project)
    os.mkfifo(project / "pipe")
    assert (await grep(agent, pattern="needle")).split("\n") == [
        *("==> src/main.py", "3│needle(1)", "8│needle end"),
        *("==> src/订单 a:1.ts", "1│// 订单 needle"),
        *("==> -dash.txt", "1│needle"),
        *("==> gbk.txt", "1│中文订单 needle"),
        *("==> wide.txt", "1│订单 needle"),
        *("==> .github/ci.yml", "1│needle"),
        *("==> keep.log", "1│needle"),
    ]
    assert await grep(agent, pattern="needle", path="build") == "==> build/out.py\n1│needle"


async def test_the_log_of_a_command_is_searched(make_agent, server):
    for ripgrep in (True, False):
        agent = await make_agent({"tools.ripgrep": ripgrep}, answers="yes")
        ran = await Hands(agent, server).execute_command(command="seq 30000")
        log = f"log:{ran.display.log}"
        assert await grep(agent, pattern="^15000$", path=log) == f"==> {log}\n15000│15000"
    for other in ("log:00.txt", "log:../log.jsonl", "log:.."):
        assert "This session has no" in await grep(agent, pattern=".", path=other)


async def test_chinese_is_found_in_any_encoding(agent):
    found = await grep(agent, pattern="订单")
    assert set(found.split("\n")[::2]) == {"==> gbk.txt", "==> wide.txt", "==> src/订单 a:1.ts"}


async def test_a_bad_search_or_a_cut_one_says_so(agent):
    assert "backslash" in await grep(agent, pattern="needle(")
    assert "does not exist" in await grep(agent, pattern="a", path="scr")
    assert "6 more matches" in await grep(agent, pattern="needle", max_results=2)


async def test_a_pattern_that_backtracks_for_ever_times_out(make_agent, project):
    lay_out(project, {"f": "a" * 60 + "!"})
    agent = await make_agent({"tools.ripgrep": False, "tools.read_timeout": 0.3})
    assert "Timed out" in await grep(agent, pattern="(a+)+$")


async def test_the_rules_of_a_repository_above_the_project_apply(hands, project):
    subprocess.run(["git", "init", "-q", project.parent], check=True)
    lay_out(project.parent, {".gitignore": "*.log\n/project/out/\n", ".git/info/exclude": "mine\n"})
    lay_out(project, dict.fromkeys(["a.log", "out/a", "mine", "kept"], ""))
    assert (await hands.glob_files(pattern="*")).text == "kept"


async def test_globs_and_listings(hands, project):
    lay_out(project, TREE)
    assert (await hands.glob_files(pattern="**/*.{py,ts}")).text == 'src/: main.py "订单 a:1.ts"'
    assert (await hands.glob_files(pattern="*.py", path="build")).text == "build/out.py"
    assert "must be relative" in (await hands.glob_files(pattern="../*")).text
    assert (await hands.list_dir()).text.startswith(".github/ build/ src/ -dash.txt ")
    assert "not a folder" in (await hands.list_dir(path="a.log")).text
    assert (await hands.list_dir(path="..")).status == "denied"


async def test_long_listings_are_cut_and_odd_names_do_no_harm(make_agent, project):
    lay_out(project, dict.fromkeys(["a", os.fsdecode(b"b\xff"), "c"], "needle"))
    agent = await make_agent({"tools.list_entries": 2})
    assert "b\ufffd\n[1 more" in (await agent.call("list_dir", {})).text
    assert "b\ufffd\n[Only the first 2" in (await agent.call("glob_files", {"pattern": "*"})).text
    assert "b\ufffd\n1│needle" in await grep(agent, pattern="needle")
