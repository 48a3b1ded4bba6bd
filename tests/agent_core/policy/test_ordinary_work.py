"""A common deny rule, such as one for `.env`, stops what could reach the file, and no other work."""

import json

import pytest

from jace.agent_core.policy.policy import Policy
from support.changes import git
from support.gate import write


@pytest.fixture
def policy(make_config, project):
    rules = {"deny": ["Read(.env)", "Read(./private/**)", "Edit(./gen/**)", "Bash(git push:*)"]}
    files = {".claude/settings.json": json.dumps({"permissions": rules}), ".gitignore": ".env\n"}
    for name in (".env", "src/a.ts", "src/b.ts", "private/key.txt", "gen/out.js", "api/.env", *files):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(files.get(name, "text\n"))
    git(project, "init")
    git(project, "add", ".")
    return Policy(make_config({"permissions.mode": "auto"}))


def test_ordinary_lines_run_in_auto(policy, expect):
    table = r"""
        python3 - <<EOF⏎print(1)⏎EOF
        cd src && python3 - <<'PY' 2>&1 | tail⏎print("$x")⏎PY
        export CI=1 PATH="$PWD/bin:$PATH"; npm test
        for f in src/*.ts; do echo "== $f"; head -1 "$f"; done
        for f in a b; do if [ -f "src/${f}.ts" ]; then wc -l src/$f.ts; fi; done
        for f in src/*.ts; do sed -i s/a/b/ $f; done
        npm test; [ $? -eq 0 ] && echo fine
        find src -type f -exec grep -l x {} +
        find . -name "*.ts" -not -path "./gen/*" -exec wc -l {} \;
        find . -name "*.ts" -print0 | xargs -0 grep -l x
        [[ -f a ]] && npm test | tail; echo ${PIPESTATUS[0]}
        npm run dev & sleep 2; kill $!
        mkdir -p src/{a,b}
        cat src/{a,b}.ts app/[id]/page.tsx
        npx prettier --write src/**/*.ts
        git checkout .
        git restore -- .
    """
    expect(policy, "allow", table)


def test_a_line_that_may_reach_a_denied_file_asks(policy, expect):
    table = r"""
        bash - <<EOF⏎ls⏎EOF
        export $(cat list)
        cat {src/a.ts,$f}
        cat {src/a.ts,.e{n,m}v}
        for f in $(ls -A); do cat $f; done
        for f in src/*.ts; do read f; cat $f; done
        for f in src/*.ts; do cat $f $g; done
        for f in src/*.ts; do :; done; read f; cat $f
        for d in gen/out.js src/a.ts; do cp src/b.ts $d; done
        for d in src/a.ts gen/out.js; do echo > $d; done
        find . -type f -exec cat {} +
        find api -type f | xargs cat
        find . -name "*.ts" -o -name ".e*" | xargs cat
        find . ! -name "*.ts" | xargs cat
        find . -name api -exec zip -r z {} +
        find . -exec cat {} \; -name "*.ts"
        find gen -name "*.js" -exec sed -i s/a/b/ {} +
        find src | sed s/a/b/ | xargs cat
        find src | xargs -a list cat
        git checkout other -- .
    """
    expect(policy, "ask", table)


def test_a_line_that_does_reach_a_denied_file_or_command_is_refused(policy, expect):
    table = """
        for f in src/a.ts private/*; do cat $f; done
        for f in .en?; do cat "$f"; done
        cat {src/a.ts,.env}
        cat .en[v]
        cat p**/*
        export A=$(cat .env)
        python3 - <<EOF 2>&1 | git push⏎print(1)⏎EOF
        export A=1; git push
        python3 - <<EOF && git push⏎print(1)⏎EOF
    """
    expect(policy, "deny", table)


def test_restoring_a_folder_asks_if_a_denied_file_in_it_has_changed(policy, project, expect):
    (project / "gen/out.js").write_text("changed by hand\n")
    expect(policy, "ask", "git checkout .")
    expect(policy, "allow", "git checkout src")


def test_a_start_file_in_the_home_folder_is_not_edited_unasked(make_config, home):
    policy = Policy(make_config({"permissions.mode": "edits", "permissions.add_dirs": [str(home)]}))
    names = (".bashrc", ".gitconfig", ".config/autostart/a.desktop", "notes.txt")
    assert [policy.judge(write(str(home / name))).outcome for name in names] == ["ask", "ask", "ask", "allow"]
