"""No tool that runs unasked tells a right guess at a part of a secret from a wrong one."""

import os
import random
import re
import subprocess
from itertools import cycle

import pytest

from jace.agent_core.secrets.search import may_match_a_mask
from jace.agent_core.settings.redact import MASK, masked, shape_clues, shapes
from jace.agent_core.workspace.search import find_ripgrep
from support.model_server import call
from support.tool_calls import lay_out

PASSWORD, TOKEN, LABELLED = "vK7-plum-2291!x", "gh" + "p_" + "Zr8Qm2Lx9Tb4Wn6Yc1Hd5Jf3Ks7Vg0Ap2Eu", "q8Zr2Lx9Tb4Wn6Yc1H"
KEY_LINE = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ" + "Qx7Lm2Zp" * 3
BEGIN = "-----BEGIN OPENSSH PRIVATE " + "KEY-----"


def sources(password, token, labelled, key_line):
    return {
        "a.txt": "token plum\n",
        "b.txt": f'one\r\ntoken = "{token}" # ours\r\nplum\r\n',
        "c.txt": f"login with {password} failed\nmysql -p{password}\n",
        "d.txt": f"{BEGIN}\n{key_line}\n-----END\n",
        "e.txt": f"{'x ' * 600}api_key={labelled}\n",
        "f.txt": f"密码 {password}\n".encode("utf-16"),
        "g.txt": f"# 这是数据库的密码，请不要告诉别人\n密码 {password}\n".encode("gbk"),
        "h.txt": "token plum\n",
    }


PATTERNS = ["ghp_Z", "Qx7", "api_key=q", "密码 v", "token", "token.*ours", "(?i)VK7", r"\bplum\b", "redacted"]
PATTERNS += ['= "[^g]', '= "(?!ghp)', "with (.r|x)", r"^\[|^x$", '".{10}"', r"key=\W", "密码 [^v]"]


async def test_a_search_gives_what_it_would_on_the_masked_files(hands, project):
    modes = [{}, {"context": 1}, {"output_mode": "count"}, {"output_mode": "files_with_matches", "max_results": 2}]
    searches = [{"pattern": "plum", **mode} for mode in modes]
    searches += [{"pattern": pattern, **mode} for pattern, mode in zip(PATTERNS, cycle(modes))]

    async def found():
        return [(await hands.grep_code(**arguments)).text for arguments in searches]

    lay_out(project, {".env": f"DB_PASSWORD={PASSWORD}\n", **sources(PASSWORD, TOKEN, LABELLED, KEY_LINE)})
    real = await found()
    lay_out(project, sources(MASK, MASK, MASK, MASK))
    assert real == await found()
    assert real[2] == "a.txt:1\nb.txt:1\nh.txt:1"


async def test_the_end_of_a_word_before_a_mask_confirms_no_guess(hands, project):
    lay_out(project, {".env": f"DB_PASSWORD={PASSWORD}\n", "a.txt": f"mysql -p{PASSWORD}\n"})
    right, wrong = await hands.together(*(call("grep_code", pattern=rf"-p\b|-p{guess}") for guess in "vw"))
    assert right.text == wrong.text


@pytest.mark.parametrize(
    "pattern", ["name", r"def \w+\(", "class.*Error", r"\b(get|set)_user\b", "os.path|密码", r"^\s*if"]
)
def test_an_ordinary_search_needs_no_look_at_every_file(pattern):
    assert not may_match_a_mask(pattern)


def test_a_pattern_that_passes_for_plain_matches_with_the_secret_if_it_does_with_the_mask():
    atoms = [*'redactx="|()^$.*+?', ".*", r"\w", r"\s", r"\S", "[a-z]", "[^x]", "{0}", "{2}", "ed", "re", "xx", r"\["]
    chance, judged = random.Random(0), 0
    for pattern in ("".join(chance.choices(atoms, k=chance.randint(1, 7))) for _ in range(20_000)):
        if not may_match_a_mask(pattern):
            try:
                search = re.compile(pattern).search
            except re.error:
                continue
            judged += 1
            for line in ('x = "{}" x', "xx{}xx"):
                assert search(line.format("9")) or not search(line.format(MASK)), pattern
    assert judged > 1000


def test_ripgrep_finds_every_line_that_has_the_shape_of_a_secret():
    lines = [TOKEN, "sk-" + LABELLED * 2, f"Authorization: Bearer {LABELLED}", f'\\"apiKey\\": \\"{LABELLED}\\"']
    lines += ["pg://me:plum@db", "export DB_PASS='lanternfish'", f"{'0a' * 16}.{LABELLED[:16]}", "AKIA" + "A1" * 8]
    assert all(MASK in masked(line, shapes(line)) for line in lines)
    argv = [find_ripgrep(os.environ), "--no-config", *(f"--regexp={clue}" for clue in shape_clues())]
    found = subprocess.run(argv, input="\n".join([*lines, "key = value"]), capture_output=True, text=True, check=True)
    assert found.stdout.splitlines() == lines


async def test_an_edit_that_takes_a_label_away_does_not_bare_its_secret(hands, project):
    lay_out(project, {"a.py": f'api_key = "{LABELLED}"\n'})
    edits = [{"old_string": "api_key", "new_string": "plain"}, {"old_string": 'plain = "?', "new_string": "x"}]
    assert f'1│plain = "{MASK}"' in (await hands.edit_file(path="a.py", edits=edits)).text


async def test_a_glob_does_not_find_what_an_earlier_edit_would_make_of_a_secret(hands, project):
    lay_out(project, {"a.py": f'token = "{TOKEN}"\n'})
    told = []
    for guess in ("ghp_Z", "ghp_Y"):
        first = {"path": "a.py", "old_string": guess, "new_string": "HIT"}
        second = {"path": "*.py", "old_string": "HIT", "new_string": "x", "replace_all": True}
        told.append((await hands.edit_file(edits=[first, second])).text)
    assert told[0] == told[1]


async def test_a_refusal_that_cuts_a_line_short_shows_no_part_of_a_secret(hands, project):
    lay_out(project, {"a.py": f'token = "{TOKEN}"\n'})
    done = await hands.edit_file(path="a.py", old_string="token", new_string="1│" + "t" * 50)
    assert "starts with a line number" in done.text
    assert TOKEN[:8] not in done.text


async def test_a_page_of_a_huge_file_that_starts_inside_a_secret_shows_none_of_it(hands, project):
    lay_out(project, {"a.log": f"one\n{TOKEN} two\n" + "line\n" * 1_100_000})
    assert (await hands.read_file(path="a.log", offset=2, column=5, limit=1)).text.startswith("2│acted] two")
