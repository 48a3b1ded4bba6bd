"""How risky a command line is said to be, and why. The lines are only judged."""

import pytest

from support.gate import shell

EVERYDAY = """
    pytest -k "delete and drop" | python3 a.py | mkdir docs | git add a.py | git commit -m "reset --hard" | git push
    git push origin fix-f | git clean -n | git restore --staged a.py | git checkout -b new | git config --global --list
    npm ci | npm publish --dry-run | rm notes.txt | rm -rf build node_modules | cp notes.txt /tmp/ | kill -9 1234
    sed -i -e /a/d -e /b/d notes.txt | ln -s /usr/bin/python3 py | find . -name "*.pyc" -delete | docker compose down
    curl -X DELETE localhost:3000/a | kubectl get deploy | terraform plan | sqlite3 a.db "select 1" | cat /etc/hosts
"""
DANGEROUS = {
    "history on the remote": "git push -f | git -C . push origin :old | pytest && git push --force-with-lease",
    "not committed": 'git reset --hard | git clean -fdx | git restore . | bash -c "git checkout -- ."',
    "with everything in it": "rm -rf src | rm -r src/* | cd sub && rm -rf ../vendor",
    "only the shell can work out": "rm -rf $FOLDER",
    "outside the project, so": "rm ~/notes | mv src ~/old | echo x > /etc/motd",
    "publishes": "npm publish | uv run twine upload dist/a | docker push a",
    "cloud account": "terraform destroy | kubectl -n prod delete pod a | aws s3 rm s3://a | npm run deploy",
    "database": 'psql -c "DROP TABLE a" | redis-cli flushall | python manage.py flush',
    "another machine": "ssh host ls | rsync -a . host:/srv",
    "sends a file": "curl -F f=@notes.txt localhost",
    "by name": "pkill python",
    "this machine's software": "npm install -g a | git config --global user.name A | crontab -r",
    "credentials": "gh auth token",
}


def lines(table):
    return [line.strip() for row in table.strip().splitlines() for line in row.split(" | ")]


def test_everyday_commands_are_of_medium_risk_and_say_why(make_policy):
    policy = make_policy()
    verdicts = {line: policy.judge(shell(line)) for line in lines(EVERYDAY)}
    assert [line for line, each in verdicts.items() if each.risk != "medium" or not (each.at_risk or each.reason)] == []


@pytest.mark.parametrize("why", DANGEROUS)
def test_a_high_risk_names_the_danger(make_policy, why):
    policy = make_policy()
    verdicts = {line: policy.judge(shell(line)) for line in lines(DANGEROUS[why])}
    assert [line for line, each in verdicts.items() if each.risk != "high" or why not in str(each.at_risk)] == []
