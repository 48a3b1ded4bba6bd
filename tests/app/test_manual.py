"""The manual is current, its links lead somewhere, and what it names or shows works."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from jace.agent_core.settings.keys import all_keys
from jace.app import flags
from support.model_server import Say, call
from support.runs import BIN, said

ROOT = Path(__file__).parents[2]
READMES = [ROOT / "README.md", ROOT / "README.zh.md"]
FOR_MAINTAINERS = [ROOT / name for name in ("AGENTS.md", "CHANGELOG.md", "docs/architecture.md", "docs/performance.md")]
PAGES = [*READMES, *sorted(set((ROOT / "docs").rglob("*.md")) - set(FOR_MAINTAINERS))]
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
NOT_OURS = {
    *("/tmp", "/run", "/anthropic", "/health"),  # Paths
    *("/fix", "/release", "/command"),  # Made up for an example
    "/more",  # WeChat's own
    "--test-force-exit",  # Node's
    *("--dangerously-skip-permissions", "--output-format", "--max-turns", "permissions.ask"),  # Claude Code's
    "search.formats",  # SearXNG's
    *("--remote-debugging-port", "--user-data-dir"),  # Chrome's
    *("--jinja", "--enable-auto-tool-choice"),  # Local servers'
}


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return [text for kind, text in FENCE.findall(read(page)) if kind == language]


def quoted(pattern):
    """What matches the pattern at the start of inline code, in the written parts of the manual."""
    written = re.sub(r"(?s)<!-- generated.*?<!-- end -->", "", FENCE.sub("", "\n".join(map(read, PAGES))))
    return set(re.findall(rf"(?<![^\s(（、，])`({pattern})[ `=]", written)) - NOT_OURS


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", FENCE.sub("", read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX's bash, which the table of tools names")
def test_the_generated_tables_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/reference", out := tmp_path], check=True)
    made = [path.relative_to(out) for path in (out / "config.example.toml", *out.glob("docs/*.md"))]
    assert len(made) > 5
    assert [name for name in made if read(ROOT / name) != read(out / name)] == [], "Run scripts/reference"


def test_every_link_leads_to_a_file_and_its_heading():
    broken = []
    for page in (*PAGES, *FOR_MAINTAINERS):
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", read(page))):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {(index.parent / name).resolve() for name in re.findall(r"\]\(([^)#]+)", read(index))}
    assert {page.resolve() for page in index.parent.rglob("*.md") if page != index} <= linked


def test_the_commands_flags_and_settings_that_it_names_exist():
    listed = read(ROOT / "docs/commands.md") + read(ROOT / "docs/command-line.md")
    generated = "".join(re.findall(r"(?s)<!-- generated.*?<!-- end -->", listed))
    assert quoted(r"/[a-z-]+|--[a-z-]+") - {"--help"} <= set(re.findall(r"/[a-z-]+|--[a-z-]+", generated))
    keys = {".".join(key) for key in all_keys()}
    tables = "|".join({key.split(".")[0] for key in keys if "." in key})
    assert {name for name in quoted(rf"(?:{tables})\.\w+") if not name.endswith(".json")} <= keys


def test_every_command_line_that_it_shows_is_accepted():
    shell = "\n".join(text for page in PAGES for text in blocks(page, "sh"))
    lines = re.findall(r"(?m)(?:^|\| )(jace(?:-tui)?\b[^#>&\n]*)", shell)
    assert len(lines) > 20
    for line in lines:
        program, *words = shlex.split(line)
        flags.parse(program, words)


def test_every_settings_example_loads(make_config, home):
    user_file = home / ".jace/config.toml"
    user_file.parent.mkdir()
    examples = [text for page in PAGES for text in blocks(page, "toml") if not re.search("themes/|entry-points", text)]
    assert len(examples) > 10
    for text in examples:
        user_file.write_text(text, encoding="utf-8")
        assert str(user_file) in make_config(WORK_KEY="key").sources.values(), text


def test_every_json_example_parses():
    assert all(json.loads(text) for page in PAGES for text in blocks(page, "json"))


def test_both_readmes_give_the_same_figures():
    english, chinese = (re.findall(r"(?m)(?:\| \**[\d.]+ ?\w+\** ){2}\|$", read(page)) for page in READMES)
    assert english
    assert english == chinese


@pytest.mark.skipif(os.name != "posix", reason="the example is for a POSIX shell")
def test_the_ci_guide_fixes_a_failing_test(server, project):
    (project / "src").mkdir()
    (project / "src/price.txt").write_text("1")
    (project / "test_price.py").write_text("def test_price():\n    assert open('src/price.txt').read() == '2'\n")
    fix = call("edit_file", path="src/price.txt", old_string="1", new_string="2")
    server.script("It is fine already.", Say(calls=[fix]), "Fixed.")
    (project.parent / "prices.toml").write_text("[models.scripted]\ninput_price = 1\noutput_price = 1\n")
    (example,) = (text for text in blocks(ROOT / "docs/guides/ci.md", "sh") if "--check" in text)

    done = subprocess.run(
        ["sh", "-c", f"{example.strip()} --config ../prices.toml"],
        cwd=project,
        env=os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stdout) == (0, "Fixed.\n"), done.stderr
    assert "test_price" in said(server.requests[1])
