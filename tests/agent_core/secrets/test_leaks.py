"""No secret reaches a request, a stored file of Jace's or a commit, whatever tool brought it."""

import os
import sys

import pytest

from jace.agent_core import events as ev
from jace.agent_core.events.questions import Answer
from support import gate
from support.changes import edit, git, says, shell, turn, write
from support.model_server import call
from support.runs import results, said, stored, tool
from support.tool_calls import files_in

PASSWORD, OLD = "vK7-plum-2291!x", "summer-lantern"
TOKEN = "gh" + "p_" + "Zr8Qm2Lx9Tb4Wn6Yc1Hd5Jf3Ks7Vg0Ap2Eu"
KEY_LINES = ["b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ" + f"{number}Qx7Lm2Zp" * 3 for number in range(4)]
KEY = "\n".join(["-----BEGIN OPENSSH PRIVATE " + "KEY-----", *KEY_LINES, "-----END OPENSSH PRIVATE KEY-----\n"])
ENV = f"DEBUG=true\nPORT=8080\nDB_HOST=localhost\nDB_PASSWORD={PASSWORD}\n"


def put(project, files):
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def commit(project, files):
    put(project, files)
    git(project, "init", "-q")
    git(project, "add", "-Af")
    git(project, "commit", "-qm", "Work")


def leaked(server, home, *secrets):
    """Snapshots hold the project's files, so that they can be restored."""
    files = [data for path, data in files_in(home / ".jace").items() if "snapshots" not in path.parts]
    kept = b"".join([*server.raw, *files])
    return [secret for secret in secrets if secret.encode() in kept]


def last(server):
    return results(server.requests[-1])[-1]


@pytest.mark.parametrize(
    "command", ["git diff", "git show HEAD", "git log -p", "git grep PASSWORD", "git grep PASSWORD HEAD"]
)
async def test_git_shows_no_value_that_a_tracked_secret_file_has_or_had(make_agent, server, project, home, command):
    commit(project, {".env": ENV.replace(PASSWORD, OLD), "conf/secrets.toml": f'password = "{OLD}s" # PASSWORD\n'})
    put(project, {".env": ENV})
    (project / "conf/secrets.toml").unlink()
    await turn(await make_agent(answers="yes"), server, shell(command))
    assert "DB_PASSWORD=[redacted]" in last(server)
    assert not leaked(server, home, PASSWORD, OLD)


async def test_a_removed_secret_file_is_masked_when_git_shows_it_alone(make_agent, server, project, home):
    commit(project, {"api/.env": 'PORT=8080\nSMTP_PASSWORD="plum and pear"\n'})
    (project / "api/.env").unlink()
    await turn(await make_agent(answers="yes"), server, shell("git -C api show HEAD:./.env"))
    assert last(server) == 'PORT=8080\nSMTP_PASSWORD="[redacted]"'


async def test_passwords_of_any_look_and_inside_connection_strings_are_masked(make_agent, server, project):
    lines = {
        "MAIL_PW={}": "Tr0ub4dor&3",
        "DSN=root:{}@tcp(db:3306)/shop": "gopherhole",
        'DB="Server=db;User Id=sa;Password={};"': "lanternfish",
        "WX_SECRET={}": "我的密码",
        "PIN_PASSWORD={}": "zq9x",
    }
    env = "\n".join(line.format(value) for line, value in lines.items())
    put(project, {".env": env, "error.log": " ".join(lines.values())})
    await turn(await make_agent(), server, call("read_file", path="error.log"))
    assert last(server) == "1│" + " ".join(["[redacted]"] * len(lines))


async def test_settings_that_are_named_like_secrets_block_no_read_and_no_commit(make_agent, server, project):
    settings = {"CACHE_KEY": "products", "SORT_KEY": "created_at", "TOKEN_ISSUER": "mycompany"}
    settings |= {"PASSWORD_HASHER": "argon2id", "LLM": "claude-3-5-sonnet-20241022", "TOKEN_MAX_AGE": "31536000"}
    commit(project, {".gitignore": ".env\n"})
    source = " ".join([*settings.values(), 'TOKEN = "[a-zA-Z_][a-zA-Z0-9_-]*" postgres://myuser:mypass@db/shop'])
    source += ' "registry-auth-token": "5.0.2-beta.20240101"'
    put(project, {".env": "".join(f"{name}={value}\n" for name, value in settings.items()), "a.py": source})
    put(project, {"settings.py": "SECRET_KEY = 'django-insecure-8f$k2@x!9zq#l0v^7w&e3r5t1y6u4i(o)p-a=s+d_f*g%h'\n"})
    commits = shell("git add -A && git -c user.name=U -c user.email=u@example.com commit -m Work")
    await turn(await make_agent(answers="yes"), server, call("read_file", path="a.py"), commits)
    assert results(server.requests[-1])[0] == f"1│{source}"
    assert git(project, "ls-tree", "--name-only", "HEAD").split() == [".gitignore", "a.py", "settings.py"]


async def test_ordinary_values_of_a_secret_file_stay_readable(make_agent, server, project):
    commit(project, {"a.py": ""})
    head = git(project, "rev-parse", "HEAD").strip()
    put(project, {".env": f"{ENV}RELEASE={head}\nREDIS_PASSWORD=postgres\nUSE_AUTH=true\nAPI_KEY=your-key-here\n"})
    line = f"true 8080 localhost postgres your-key-here {head}"
    await turn(await make_agent(answers="yes"), server, shell(f"echo {line[:-40]} $(git rev-parse HEAD)"))
    assert last(server) == line


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".aws/credentials", f"[default]\naws_secret_access_key = {PASSWORD}\n"),
        (".dev.vars", f"SIGNING_SECRET={PASSWORD}\n"),
        (".env~", f'export DB_PASS="{PASSWORD}"  # production\r\n'),
        (".streamlit/secrets.toml", f"[db]\npassword = '{PASSWORD}'\n"),
        ("deploy/credentials.json", f'{{"db":{{"user":"shop","clientSecret":"{PASSWORD}"}}}}'),
        ("services/api/.env.production", f"DATABASE_URL=postgres://shop:{PASSWORD}@db/shop\n"),
        ("config/master.key", f"{PASSWORD}\n"),
        (".netrc", f"machine example.com login shop password {PASSWORD}\n"),
    ],
)
async def test_a_secret_files_value_is_masked_wherever_it_shows(make_agent, server, project, home, name, text):
    put(project, {name: text, "error.log": f"login as shop with {PASSWORD} failed\n"})
    steps = shell("grep -r . ."), call("read_file", path=name), call("read_file", path="error.log")
    await turn(await make_agent(answers="yes"), server, *steps)
    assert last(server) == "1│login as shop with [redacted] failed"
    assert not leaked(server, home, PASSWORD)


async def test_a_private_key_of_any_name_is_masked_whole_or_in_part(make_agent, server, project, home):
    put(project, {"ops/deploy_key": KEY, "tls.py": f'KEY = """{KEY.replace("Qx7", "Qy8")}"""\nport = 443\n'})
    steps = call("read_file", path="ops/deploy_key", offset=3), shell("grep -rh Qx7 ."), shell("cat -n tls.py")
    await turn(await make_agent(answers="yes"), server, *steps)
    assert "port = 443" in last(server)
    assert not leaked(server, home, *KEY_LINES, "Qy8")


async def test_a_password_in_a_remotes_address_is_masked(make_agent, server, project, home):
    commit(project, {"a.py": ""})
    git(project, "remote", "add", "origin", f"https://shop:{OLD}@example.com/shop.git")
    await turn(await make_agent(), server, shell("git remote -v"))
    assert "https://shop:[redacted]@example.com/shop.git" in last(server)
    assert not leaked(server, home, OLD)


async def test_a_program_may_use_a_secret_and_not_print_it(make_agent, server, project, home, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("SHOP_API_SECRET", OLD)
    code = "import os, urllib.parse as u\nprint(dict(os.environ), len(os.environ['GITHUB_TOKEN']))\n"
    put(project, {".env": ENV, "run.py": code + "raise SystemExit('refused ' + u.quote(open('.env').read()[-16:-1]))"})
    await turn(await make_agent(answers="yes"), server, shell(f"{sys.executable} run.py"))
    assert f"}} {len(TOKEN)}\nrefused [redacted]" in last(server)
    assert not leaked(server, home, TOKEN, OLD, PASSWORD[:-2])


async def test_other_tools_mentions_and_pasted_text_are_masked_too(make_agent, server, project, home):
    async def fetch(_):
        return f"{PASSWORD} {TOKEN} {'.' * 9000}"

    put(project, {"api/.env": ENV, "notes.md": f"The password is {PASSWORD}\n"})
    agent = await make_agent(tools=[tool("fetch", fetch)])
    await turn(agent, server, call("fetch"), text=f"Why is {PASSWORD} refused? See @notes.md")
    assert not leaked(server, home, PASSWORD, TOKEN)
    assert said(server.requests[-1]).count("stands for a secret") == 1


async def test_a_secret_file_made_in_the_session_is_known_at_once(make_agent, server, project, home):
    put(project, {"a.txt": "DB_PASSWORD=vK7-pl", "b.txt": "um-2291!x\n"})
    await turn(await make_agent(answers="yes"), server, shell("cat a.txt b.txt > .env"), shell("cut -d= -f2 .env"))
    assert last(server) == "[redacted]"


async def test_what_the_user_typed_or_the_model_wrote_stays_readable(make_agent, server, project):
    made_up = TOKEN.replace("Z", "Y")
    steps = write("sample.py", f'TOKENS = "{made_up}", "{TOKEN}"\n'), shell("cat sample.py")
    await turn(await make_agent(answers="yes"), server, *steps, text=f"Test with {TOKEN}")
    assert last(server) == f'TOKENS = "{made_up}", "{TOKEN}"'


async def test_a_rule_that_names_the_file_shows_its_values_but_never_jaces_key(make_agent, server, project):
    put(project, {".env": f"{ENV}COPY={os.environ['JACE_API_KEY']}\n", ".env.prod": f"DB_PASSWORD={OLD}\n"})
    agent = await make_agent({"permissions.allow": ["read_file(.env)"]}, answers="yes")
    await turn(agent, server, call("read_file", path=".env"), call("read_file", path=".env.prod"))
    shown, other = results(server.requests[-1])
    assert (PASSWORD in shown, "COPY=[redacted]" in shown, other) == (True, True, "1│DB_PASSWORD=[redacted]")


async def test_a_person_who_approves_the_read_shows_the_file(make_agent, server, project):
    put(project, {".env": ENV})
    agent = await make_agent(answers="ask")
    questions, (read,) = await gate.turn(agent, server, call("read_file", path=".env"), answers=[Answer(choice="yes")])
    assert "the model would see" in questions[0].reason
    assert PASSWORD in read.text


async def test_a_mask_hides_nothing_of_a_command_that_is_to_be_approved(make_agent, server, project):
    put(project, {".env": "API_TOKEN='; touch marker1'\n"})
    agent, command = await make_agent(answers="ask"), "make lint; touch marker1"
    (question,), _ = await gate.turn(agent, server, shell(command), answers=[Answer(choice="no")])
    assert (question.display.subject, question.arguments) == (command, {"command": command})
    assert stored(agent, ev.QuestionAsked)[0].question.display.subject == "make lint[redacted]"


async def test_the_users_own_command_shares_no_secret(make_agent, server, project, home):
    put(project, {".env": ENV})
    agent = await make_agent()
    await says(agent, "!cat .env")
    await turn(agent, server)
    assert "PORT=8080" in said(server.requests[-1])
    assert not leaked(server, home, PASSWORD)


async def test_a_command_that_would_write_a_mask_is_refused(make_agent, server, project):
    put(project, {"config.py": f'TOKEN = "{TOKEN}"\n'})
    overwrite = shell("cat > config.py <<'E'\nTOKEN = \"[redacted]\"\nDEBUG = True\nE")
    await turn(await make_agent(answers="yes"), server, shell("cat config.py"), overwrite, shell("echo a [redacted]"))
    assert "stands for a secret" in results(server.requests[-1])[1]
    assert (last(server), TOKEN in (project / "config.py").read_text()) == ("a [redacted]", True)


@pytest.mark.parametrize(
    ("command", "commits"),
    [
        ("git add -A && git commit -m Work", False),
        ("cd src && git add .. && git commit -m Work", False),
        ("git commit -am Work", False),
        ("git add -f local && git commit -m Work", False),
        ("git add src/a.py && git commit -m 'x: work'", False),
        ("git add .env && git -C src commit -m Work", False),
        ("git add src/b.py && git commit -m Work", True),
        ("git commit -m Work fixture.py", True),
    ],
)
async def test_a_command_commits_no_new_secret(make_agent, server, project, command, commits):
    commit(project, {"src/a.py": "", "fixture.py": f'TOKEN = "{TOKEN}"\n', ".gitignore": "local\n"})
    git(project, "config", "user.name", "User")
    git(project, "config", "user.email", "user@example.com")
    put(project, {".env": ENV, "src/a.py": f'connect("{PASSWORD}")\n', "src/b.py": "b = 1\n", "local/id": KEY})
    put(project, {"fixture.py": f'TOKEN = "{TOKEN}"\nMORE = 1\n'})
    await turn(await make_agent(answers="yes"), server, shell(command))
    assert ("would commit a secret" in last(server)) != commits
    assert git(project, "rev-list", "--count", "HEAD") == ("2\n" if commits else "1\n")


async def test_a_copy_of_a_secret_file_is_no_example(make_agent, server, project, home):
    commit(project, {".gitignore": ".env\n"})
    put(project, {".env": f"DB_PASSWORD={OLD}\n"})
    os.utime(project / ".env", (1, 1))
    copy, commits = "cp .env .env.example", "git add -A && git -c user.name=U -c user.email=u@example.com commit -m W"
    await turn(await make_agent(answers="yes"), server, shell(f"{copy} && {commits}"), shell(copy))
    await turn(await make_agent(answers="yes"), server, shell("cut -d= -f2 .env.example"), shell(commits))
    assert git(project, "rev-list", "--count", "HEAD") == "1\n"
    assert not leaked(server, home, OLD)


async def test_a_first_commit_takes_no_secret_either(make_agent, server, project):
    put(project, {".env": ENV})
    await turn(await make_agent(answers="yes"), server, shell("git init && git add . && git commit -m First"))
    assert "would commit a secret, in .env" in last(server)


async def test_a_password_that_is_also_a_file_name_does_not_break_undo(make_agent, server, project):
    put(project, {".env": "DB_PASSWORD=orchard42\n", "orchard42.txt": "one\n"})
    agent = await make_agent(answers="yes")
    await turn(agent, server, edit("orchard42.txt", "one", "two"))
    assert [event.status for event in stored(agent, ev.ToolFinished)] == ["ok"]
    await says(agent, "/undo")
    assert (project / "orchard42.txt").read_text() == "one\n"
