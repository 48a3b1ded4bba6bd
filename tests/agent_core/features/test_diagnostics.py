import shlex
import sys

import pytest

from jace.agent_core.errors import SettingsError
from support.tool_calls import Hands, lay_out

SOURCES = {
    "a.py": ("type Pair[T] = tuple[T, T]\n", "def f():\nreturn 1\n"),
    "A.java": ("record A(int x) {}\n", "class B { int f( { } }\n"),
    "a.jsx": ("const a = <b>hi</b>;\n", "let = = 1;\n"),
    "a.ts": ("const a = <number>b;\n", "let a: = 1;\n"),
    "a.tsx": ("const a: B = <b>hi</b>;\n", "let a: = 1;\n"),
    "a.go": ("package a\n", "func f( {\n"),
    "a.rs": ("fn a() {}\n", "fn b() { let = 1; }\n"),
    "a.c": ("int a;\n", "int f() { return 1 }\n"),
    "a.h": ("template <class T> class A { public: T a; };\n", "int f(;\n"),
    "a.cpp": ("namespace a { auto b = 1; }\n", "int f(;\n"),
    "a.json": ('{"a": 1}\n', "]\n"),
    "a.toml": ("a = 1\n", "b = = 2\n"),
    "a.yml": ("--- {a: !Ref b}\n", "--- [a: b: c]\n"),
}


@pytest.mark.parametrize("name", SOURCES)
async def test_a_new_syntax_error_goes_back_with_the_result(hands, project, name):
    good, bad = SOURCES[name]
    assert (await hands.write_file(path=name, content=good)).text == f"Created {name} (1 line)."
    done = await hands.edit_file(path=name, old_string=good, new_string=good + bad)
    assert done.status == "ok"
    assert f"{name}:{1 + bad.count(chr(10))}: " in done.text
    assert "new syntax error" in done.display.note
    assert (project / name).read_text() == good + bad


@pytest.mark.parametrize(
    ("name", "first", "broken"),
    [("a.py", "a = 1\n", "b = 'open\n"), ("a.c", "int a;\n", "int f(;\n"), ("a.yaml", "a: 1\n", "b: c: d\n")],
)
async def test_an_old_error_is_not_reported_when_it_moves(hands, project, name, first, broken):
    lay_out(project, {name: first + broken})
    assert "syntax" not in (await hands.edit_file(path=name, old_string=first, new_string=f"\n\n{first}\n")).text


async def test_only_the_new_one_of_two_errors_is_reported(hands, project):
    lay_out(project, {"a.c": "int a;\nint b;\nint f() { return 1 }\n"})
    done = await hands.edit_file(path="a.c", old_string="int a;", new_string="\nint g() { return 2 }")
    assert "1 new syntax error.\na.c:2: missing ;" in done.text


async def test_sound_files_that_a_plain_parser_would_refuse_pass(hands):
    comment, template = "// why\n{}", "{{- if .Values.on }}\na: 1\n{{- end }}\n"
    guard = '#ifdef __cplusplus\nextern "C" {\n#endif\nint f(void);\n#ifdef __cplusplus\n}\n#endif\n'
    sound = {"tsconfig.app.json": comment, ".vscode/tasks.json": comment, "chart.yaml": template, "a.h": guard}
    for name, text in sound.items():
        assert "syntax" not in (await hands.write_file(path=name, content=text)).text


@pytest.mark.parametrize("name", ["a.py", "a.json"])
async def test_nesting_that_breaks_a_parser_harms_neither_the_write_nor_jace(hands, project, name):
    text = "[" * 5000 + "]" * 5000
    assert (await hands.write_file(path=name, content=text)).status == "ok"
    assert (project / name).read_text() == text


async def test_a_file_that_breaks_the_parser_does_not_keep_the_others_from_being_parsed(hands):
    texts = {"a.py": "a = (", "b.json": "[" * 5000, "c.py": "c = (", "d.py": "d = 1"}
    done = await hands.edit_file(edits=[{"path": path, "old_string": "", "new_string": texts[path]} for path in texts])
    assert "a.py:1:" in done.text and "c.py:1:" in done.text and "d.py:" not in done.text
    assert "b.json: The file was not parsed: the parser failed" in done.text


async def test_a_slow_parse_is_given_up(make_agent, server):
    hands = Hands(await make_agent({"tools.syntax_timeout": 0.001}, answers="yes"), server)
    assert "not parsed: it took over" in (await hands.write_file(path="a.py", content="a = (")).text


async def test_the_projects_own_modules_are_not_imported_by_the_check(make_agent, server, project, monkeypatch):
    lay_out(project, {"json.py": "open('ran', 'w')"})
    monkeypatch.setenv("PYTHONPATH", ".")
    hands = Hands(await make_agent(answers="yes"), server)
    assert "syntax error" in (await hands.write_file(path="a.json", content="{")).text
    assert not (project / "ran").exists()


def python(code):
    return shlex.join([sys.executable, "-Sc", f"import sys; path = sys.argv[1]; text = open(path).read(); {code}"])


SHOUT = python("open(path, 'w').write(text.upper())")


async def test_the_model_sees_what_the_formatter_did_and_may_still_overwrite(make_agent, server, project, home):
    lay_out(home, {".jace/config.toml": f"[tools.formatters]\n\"*.{{txt,md}}\" = '''{SHOUT} {{path}}'''"})
    hands = Hands(await make_agent(answers="yes"), server)
    name = "-a $(touch ran); b.txt"
    done = await hands.write_file(path=name, content="one\n")
    assert "-one\n+ONE" in done.text
    assert done.display.body.endswith("+ONE")
    assert (await hands.write_file(path=name, content="two\n")).status == "ok"
    await hands.write_file(path="other", content="one\n")
    assert {path.name: path.read_text() for path in project.iterdir()} == {name: "TWO\n", "other": "one\n"}


async def test_formatting_does_not_make_an_unread_file_count_as_read(make_agent, server, project):
    lay_out(project, {"a.txt": "one\nmine\n"})
    hands = Hands(await make_agent({"tools.formatters": {"txt": SHOUT}}, answers="yes"), server)
    assert "+MINE" in (await hands.edit_file(path="a.txt", old_string="one", new_string="two")).text
    assert "have not read" in (await hands.write_file(path="a.txt", content="three\n")).text


@pytest.mark.parametrize(
    ("command", "seconds", "said"),
    [
        (python("sys.exit('too long: ' + text)"), 60, "exit 1.\ntoo long: one"),
        ("no-such-linter", 60, "no-such-linter, from tools.linters, cannot run"),
        (python("import time; time.sleep(60)"), 0.1, "stopped after 0.1 s"),
    ],
)
async def test_a_linter_reports_and_never_fails_the_write(make_agent, server, command, seconds, said):
    agent = await make_agent({"tools.linters": {"*.txt": command}, "tools.formatter_timeout": seconds}, answers="yes")
    done = await Hands(agent, server).write_file(path="a.txt", content="one")
    assert done.status == "ok"
    assert said in done.text


async def test_an_untrusted_project_cannot_set_a_formatter(make_agent, server, project):
    lay_out(project, {".jace/config.toml": f"[tools.formatters]\ntxt = '''{SHOUT} {{path}}'''"})
    await Hands(await make_agent(answers="yes"), server).write_file(path="a.txt", content="one")
    assert (project / "a.txt").read_text() == "one"


@pytest.mark.parametrize("command", ["sh -c 'black {path}'", "black {path} && isort {path}", "black 'open"])
def test_a_command_that_needs_a_shell_is_a_bad_setting(make_config, command):
    with pytest.raises(SettingsError, match="formatters"):
        make_config({"tools.formatters": {"*.py": command}})


@pytest.mark.parametrize(
    ("name", "text", "bad"),
    [
        ("a.py", "def f(:\n    a = 'open\n    b = 10\n", "= 2"),
        ("a.json", '{"a": 1\n"c": 2,\n"b": 10}', "2 2"),
        ("a.toml", "a = = 1\nc = 2\nb = 10\n", "= 2"),
        ("a.yaml", "a: b: c\nc: 2\nb: 10\n", "c: d"),
    ],
)
async def test_an_old_error_does_not_hide_a_new_one_below_it(hands, project, name, text, bad):
    lay_out(project, {name: text})
    assert "syntax" not in (await hands.edit_file(path=name, old_string="10", new_string="20")).text
    done = await hands.edit_file(path=name, old_string="20", new_string=bad)
    assert f"1 new syntax error.\n{name}:3: " in done.text


async def test_a_change_behind_many_old_errors_is_not_passed_off_as_parsed(hands, project):
    lay_out(project, {"a.toml": "= 1\n" * 9 + "b = 10\n"})
    done = await hands.edit_file(path="a.toml", old_string="10", new_string="=")
    assert "older syntax error at line 1" in done.text
