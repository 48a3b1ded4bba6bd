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
    ({"pattern": "订单 needle$"}, {"src/订单 a:1.ts", "gbk.txt", "wide.txt"}),
    ({"pattern": r"needle(?=\()|[[:upper:]]\w+"}, {"src/main.py"}),
    ({"pattern": "needle", "glob": "*.{py,ts}"}, {"src/main.py", "src/订单 a:1.ts"}),
    ({"pattern": "^needle", "glob": "!src/**"}, {"-dash.txt", ".github/ci.yml", "keep.log"}),
    ({"pattern": "-e"}, set()),
]


async def grep(agent, **arguments):
    return (await agent.call("grep_code", arguments)).text


@pytest.fixture
async def agent(make_agent, project):
    lay_out(project, TREE)
    return await make_agent()


async def test_anchors_look_ahead_globs_and_dashes(agent):
    for search, files in SEARCHES:
        found = await grep(agent, **search)
        assert {line[4:] for line in found.split("\n") if line.startswith("==> ")} == files, search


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
    agent = await make_agent({"tools.ripgrep": False}, answers="yes")  # The setting still loads.
    ran = await Hands(agent, server).execute_command(command="seq 30000")
    log = f"log:{ran.display.log}"
    assert await grep(agent, pattern="^15000$", path=log) == f"==> {log}\n15000│15000"
    for other in ("log:00.txt", "log:../log.jsonl", "log:.."):
        assert "This session has no" in await grep(agent, pattern=".", path=other)


async def test_text_is_found_in_any_encoding(make_agent, project):
    texts = dict.fromkeys(("gbk", "gb18030", "big5", "cp932", "euc_jp", "shift_jis", "gb2312"), "中文")
    texts |= {"cp949": "한글", "euc_kr": "한글", "cp874": "ไทย", "koi8-r": "мир", "cp1251": "мир", "latin-1": "été"}
    lay_out(project, {name: f"# coding: {name}\n{text}\n".encode(name) for name, text in texts.items()})
    lay_out(project, {"unmarked": ("a line of text\n" * 9 + "中文\n").encode("utf-16-le")})
    lay_out(project, {"rare": b"# coding: cp437\nplain \x82\n"})
    found = await grep(await make_agent(), pattern="中文|한글|ไทย|мир|été|plain")
    assert set(found.split("\n")[::2]) == {f"==> {name}" for name in (*texts, "unmarked", "rare")}


async def test_without_ripgrep_the_error_says_what_to_do(make_agent, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "ripgrep (rg) is not installed" in await grep(await make_agent(), pattern="a")


async def test_a_bad_search_or_a_cut_one_says_so(agent):
    assert "backslash" in await grep(agent, pattern="needle(")
    assert "does not exist" in await grep(agent, pattern="a", path="scr")
    assert "6 more matches" in await grep(agent, pattern="needle", max_results=2)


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
