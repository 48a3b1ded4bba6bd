import shlex

from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.gate import shell

READS = r"""
    ls
    ls -la src sub
    pwd
    cat notes.txt src/a.py
    cat src/*.py
    cat < notes.txt
    head -n 5 notes.txt | tail -2 | wc -l
    cd src && ls && cat a.py
    cd src && cat ../notes.txt
    grep -n "a|b; c" notes.txt
    grep sudo notes.txt
    grep -rn /api/users src
    rg -n 'def \w+' src
    find . -name '*.py' -type f
    sort -u notes.txt | uniq -c
    sed -n '1,20p' notes.txt
    sed -n 10p notes.txt
    cut -d/ -f1 notes.txt
    diff notes.txt src/a.py
    git status --short
    git --no-pager log --oneline -5
    git diff HEAD~1 -- src
    git show HEAD:src/a.py
    git branch -a
    git -C sub log -3
    echo "你好" && echo done
    ls missing 2>/dev/null || echo none
    ls 2>&1 | head
    timeout 5 cat .git/config
    bash -c 'ls src'
    [ -f notes.txt ] && cat notes.txt
    python --version
    echo $?
"""
MORE_THAN_READS = r"""
    touch m
    ./ls
    ls > m
    ls >> m
    ls &> m
    ls >| m
    ls >& m
    > m ls
    cat <> m
    echo a | tee m
    sort -o m notes.txt
    sort -uom notes.txt
    sort --out=m notes.txt
    sort --compress-program=touch notes.txt
    uniq notes.txt m
    find . -name x -delete
    find . -exec touch m \;
    find . -fprint m
    rg --pre ./x a
    sed -i s/a/b/ notes.txt
    sed -n 'w m' notes.txt
    sed 's/a/b/w m' notes.txt
    sed 's/a/b/e' notes.txt
    sed '1e touch m' notes.txt
    awk 'BEGIN{system("touch m")}'
    tree -o m
    date -s tomorrow
    git -c core.pager=./x log
    git diff --output=m
    git grep -O./x a
    git branch new
    git branch -D old
    git tag v1
    git stash
    git config user.name x
    PATH=. ls
    PATH=.; ls
    export PATH=.; ls
    LD_PRELOAD=./x.so ls
    env GIT_EXTERNAL_DIFF=./x git diff
    ls | xargs rm
    ls $(touch m)
    cat $FILE
    printf -v PATH .
    env
    ls 'unclosed
"""
OUTSIDE = r"""
    cat /etc/hostname
    cat ../outside/data.txt
    cat sub/out/data.txt
    cat sub/*/data.txt
    cat < ../outside/data.txt
    cat ~/notes
    cat $HOME/notes
    cat {.,..}/outside/data.txt
    ls ..
    ls /
    cd .. && ls
    cd sub/out && cat data.txt
    cd missing; cat ../outside/data.txt
    grep -f ../outside/data.txt notes.txt
    grep -f../outside/data.txt notes.txt
    grep --file=/etc/hostname notes.txt
    grep -R text sub
    git -C .. status
    git -C sub diff out/data.txt b.txt
    git diff --no-index notes.txt /etc/hostname
"""
# Each of these would run `touch m`.
SMUGGLED = r"""
    git status && touch m
    git status || touch m
    git status; touch m
    git status & touch m
    git status | touch m
    git status |& touch m
    git status⏎touch m
    git status # x⏎touch m
    git status $(touch m)
    git status "$(touch m)"
    git status `touch m`
    git status <(touch m)
    git status > >(touch m)
    git status ${x:-`touch m`}
    git status "${x#$(touch m)}"
    git status $((`touch m`))
    git status <<< $(touch m)
    git status <<EOF⏎  $(touch m)⏎EOF
    git status <<EOF⏎`touch m`⏎EOF
    git status <<'EOF'⏎x⏎EOF⏎touch m
    git status <<EOF && touch m⏎x⏎EOF
    git status 2>&1 | cat | cat⏎touch m
    git status⏎\touch m
    X=$(touch m) git status
    (git status; touch m)
    cd sub && touch m
    cd sub; t"ou"ch m
    /usr/bin/touch m
    env touch m
    timeout 5 touch m
    git ls-files | xargs touch
    sh -c 'git status; touch m'
    find . -exec touch m \;
    git -c alias.x='!touch m' x
    git -c core.fsmonitor='touch m' status
    for f in a; do touch m; done
    c=touch; $c m
"""


def test_plainly_read_only_commands_run_unasked_even_in_read_only_mode(make_policy, expect):
    expect(make_policy(), "allow", READS)
    expect(make_policy(mode="read-only"), "allow", READS)


def test_options_that_write_or_start_a_program_ask(make_policy, expect):
    expect(make_policy(), "ask", MORE_THAN_READS)
    expect(make_policy(mode="edits"), "ask", MORE_THAN_READS)
    expect(make_policy(mode="read-only", allow=["execute_command"]), "deny", MORE_THAN_READS)


def test_reading_outside_the_project_asks(make_policy, expect):
    expect(make_policy(), "ask", OUTSIDE)


def test_an_allow_rule_does_not_approve_the_rest_of_the_line(make_policy, expect):
    policy = make_policy(allow=["execute_command(git *)"])
    expect(policy, "ask", SMUGGLED + "git status > m\ngit status 2>m\ngit > m status\ngitk\ncd .. && git fetch")
    expect(policy, "allow", "git fetch && git merge x | tail\ngit\ngit tag -m 'a; touch m' v1\nCI=1 timeout 9 git gc")


def test_a_rule_for_a_runner_covers_what_it_starts_unless_that_is_denied(make_policy, expect):
    policy = make_policy(allow=["execute_command(uv run *)"], deny=["execute_command(alembic *)"])
    expect(policy, "allow", "uv run pytest -q\nuv run --with x python a.py")
    expect(policy, "ask", "pytest\nuv run git commit\nuv run sh -c 'touch m'")
    expect(policy, "deny", "uv run alembic upgrade")


def test_deny_wins_wherever_the_command_hides(make_policy, expect):
    expect(make_policy(mode="auto", allow=["execute_command"], deny=["execute_command(touch *)"]), "deny", SMUGGLED)


def test_what_may_turn_out_to_be_denied_asks_even_in_auto_mode(make_policy, expect):
    policy = make_policy(mode="auto", deny=["execute_command(git push *)"])
    expect(policy, "deny", "git push\ngit  'push' origin\ngit -C sub push\n/usr/bin/git push -f")
    expect(policy, "ask", "git $VERB\n$(cat x) push\ncat x | sh\ngit pus?")
    expect(policy, "allow", "git pull\necho git push\ngit add $FILE")


def test_a_pipeline_asks_once_about_the_one_command_that_lacks_a_rule(make_policy):
    policy, line = (
        make_policy(allow=["execute_command(cd *)", "execute_command(tail *)"]),
        "cd sub && pytest 2>&1 | tail",
    )
    assert policy.judge(shell(line)).rules == ("execute_command(pytest *)",)


def test_the_offered_rule_is_no_wider_than_what_the_user_saw(make_policy):
    offers = {
        "npm run build -- --watch": "npm run build *",
        "python -m pytest -q": "python -m pytest *",
        "uv run pytest -q": "uv run pytest *",
        "timeout 60 cargo test -q": "cargo test *",
        "python -c 'print(1)'": "python -c print(1)",
        "rm -rf build": "rm -rf build",
        "rm *.pyc": r"rm \*.pyc",
        "git push origin main": "git push origin main",
        "make $TARGET": "make $TARGET",
    }
    policy = make_policy()
    assert {line: policy.judge(shell(line)).rules for line in offers} == {
        line: (f"execute_command({pattern})",) for line, pattern in offers.items()
    }


def test_the_offered_rules_allow_the_line_the_next_time(make_policy):
    lines = (MORE_THAN_READS + OUTSIDE + SMUGGLED + "git add . && git commit -m 'a b'\ncat .env").split("\n")
    policy, still_asks = make_policy(), []
    for line in filter(None, (line.strip().replace("⏎", "\n") for line in lines)):
        policy.add_rules("allow", policy.judge(shell(line)).rules, "session")
        if policy.judge(shell(line)).outcome != "allow":
            still_asks.append(line)
        for rule in policy.rules():
            policy.forget(rule)
    assert still_asks == []


def test_a_redirect_passes_the_rules_for_files(make_policy, expect):
    policy = make_policy(allow=["edit_file(src/**)", "execute_command(make *)"], deny=["edit_file(vendor/**)"])
    expect(policy, "allow", "make > src/log\ncd src && make 2> log\ncat vendor/lib.js")
    expect(policy, "ask", "make > log\nmake > src/../log\nmake > sub/out/log")
    expect(policy, "deny", "make > vendor/x\nrm vendor/lib.js\ncd vendor && sed -i s/a/b/ lib.js\ncp notes.txt vendor")


PIECES = [
    *"\"'`\\$(){}[]<>|&;#*?~=!-/.\n\t \0é\ud800",
    "<<",
    "EOF",
    "$(",
    "${",
    "$'",
    "&&",
    "cd ",
    "ls ",
    "sh -c ",
    "env ",
]
PIECES += [
    "xargs ",
    "find ",
    "-exec ",
    "git ",
    "rm -r ",
    "for x in ",
    "do ",
    "done",
    "x=",
    "$x",
    "rg ",
    "cp ",
    "a",
    ",",
]
thorough = settings(max_examples=300)


def test_any_text_gets_a_verdict(make_policy):
    policy = make_policy(deny=["read_file(vendor/**)", "execute_command(touch *)"])

    @thorough
    @given(st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
    @example("$(" * 3000 + ")" * 3000)
    @example("env " * 500 + "ls")
    @example("x=aa; " + "x=$x$x; " * 60 + "ls $x")
    @example("cat " + "a" * 5000)
    def check(line):
        assert policy.judge(shell(line)).outcome in ("allow", "ask", "deny")

    check()


NEIGHBOURS = st.sampled_from(["ls", "git status", "cd sub", "echo 'a;b'", "cat notes.txt 2>&1", "ls | wc | cat", "x=1"])
JOINTS = st.sampled_from([" && ", " || ", "; ", "\n", " | ", " & ", " &&\n", " # note\n", " \\\n && "])
SHELLS = ["({})", "{{ {}; }}", "echo $( {} )", 'echo "$( {} )"', "cat <( {} )", "if true; then {}; fi", "x=$( {} )"]
SHELLS += ["for i in 1; do {}; done", "cat <<E\n $( {} )\nE\ntrue", "echo ${{y:-$( {} )}}", "f() {{ {}; }}; f"]
DENIED = st.recursive(
    st.sampled_from(
        ["touch m", "'touch' m", "env A=1 touch m", "/bin/touch m", "> /dev/null touch m", "nohup touch m"]
    ),
    lambda inner: st.one_of(
        st.builds(str.format, st.sampled_from(SHELLS), inner),
        st.tuples(NEIGHBOURS, JOINTS, inner).map("".join),
        st.tuples(inner, JOINTS, NEIGHBOURS).map("".join),
        inner.map(lambda line: f"bash -c {shlex.quote(line)}"),
    ),
)


def test_a_denied_command_anywhere_in_a_line_is_never_allowed(make_policy):
    policy = make_policy(mode="auto", allow=["execute_command"], deny=["execute_command(touch *)"])

    @thorough
    @given(DENIED)
    def check(line):
        assert policy.judge(shell(line)).outcome != "allow"

    check()
