"""Which commits become tasks."""

import pytest

from support.evals import CHECK, UNASKED, Replay, asserting, commit, evaluate, git, shop, task_of

pytestmark = pytest.mark.timeout(600)


def listed(folder, *flags, **options):
    done = evaluate(folder, "--list", "--no-sandbox", *flags, **options)
    return [task["commit"] for task in done.unfinished], done.stderr


def with_source(project, line, test):
    return {"shop.py": (project / "shop.py").read_text() + line + "\n", "tests/test_new.py": test}


def test_only_a_commit_whose_tests_fail_before_and_pass_after_is_a_task(project, server):
    fix = shop(project)
    commit(project, "Explain the shop", {"README.md": "A shop.\n"})
    commit(project, "Name the fee's unit", with_source(project, "# cents", asserting("shop.FEE")))
    commit(project, "fix #12, wip", with_source(project, "TIP = 3", asserting("shop.TIP == 3")))
    commit(project, "List every price", with_source(project, "PRICE = 1\n" * 700, asserting("shop.PRICE")))
    commit(project, "Begin on gifts", with_source(project, "GIFT = 0", asserting("shop.GIFT")))

    commits, said = listed(project)

    assert commits == [fix]
    for why in ("pass without the change", "message says nothing", "too large", "fail with the change too"):
        assert why in said
    assert not server.requests


def test_a_commit_with_a_flaky_test_is_no_task(project, server, tmp_path):
    fix = shop(project)
    runs = f"open({str(tmp_path / 'runs')!r}, 'a+')"
    flaky = f"shop.TIP and (file := {runs}).write('.') and file.tell() % 2"
    commit(project, "Take a tip", with_source(project, "TIP = 3", asserting(flaky)))

    commits, said = listed(project)

    assert commits == [fix]
    assert "1 with flaky tests" in said


@pytest.mark.parametrize("check", [CHECK, f"cd . && {CHECK} | cat; exit ${{PIPESTATUS[0]}}"], ids=["part", "whole"])
def test_a_test_that_failed_all_along_is_not_held_against_the_model(project, server, check):
    commit(project, "Dream", {"tests/test_dream.py": asserting("shop.FEE == 0")})
    shop(project)
    replay = Replay(project)
    server.default = lambda body: replay(body) if body["model"] == "good" else "Done."

    done = evaluate(project, "--model", "good", "--model", "idle", *UNASKED, check=check)

    assert [task["solved"] for task in done.tasks] == [True, False]


def test_a_merge_is_a_task_only_if_none_of_its_commits_is(project, server):
    first = shop(project)
    git(project, "switch", "-qc", "whole")
    whole = commit(project, "Take a tip", with_source(project, "TIP = 3", asserting("shop.TIP == 3")))
    git(project, "switch", "-q", "main")
    git(project, "merge", "-q", "--no-ff", "whole", "-m", "Merge branch 'whole'")
    git(project, "switch", "-qc", "parts")
    commit(project, "Expect free_gift", {"tests/test_gift.py": asserting("shop.free_gift == 1")})
    commit(
        project, "Give one gift\n\nSigned-off-by: A <a@b>", {"shop.py": "TAX = 20\nFEE = 1\nTIP = 3\nfree_gift = 1\n"}
    )
    git(project, "switch", "-q", "main")
    git(project, "merge", "-q", "--no-ff", "parts", "-m", "Merge branch 'parts'")
    server.default = "Done."

    done = evaluate(project, *UNASKED)

    assert [task["commit"] for task in done.tasks] == [git(project, "rev-parse", "HEAD").strip(), whole, first]
    told = task_of(server.requests[0])
    assert "Expect free_gift\n\nGive one gift\n\nThe tests use these names" in told
    assert "does not have yet: free_gift." in told


def test_a_project_in_a_subfolder_gets_its_own_commits(project, server):
    fix = shop(project, "apps/shop/")
    commit(project, "Count the visits", {"web/shop.py": "N = 1\n", "web/tests/test_n.py": asserting("shop.N")})
    server.default = Replay(project / "apps/shop")

    done = evaluate(project / "apps/shop", *UNASKED)

    assert [(task["commit"], task["solved"]) for task in done.tasks] == [(fix, True)]


def test_tests_that_git_would_leave_out_of_an_archive_still_judge(project, server):
    commit(project, "Pack less", {".gitattributes": "tests export-ignore\n"})
    assert [shop(project)] == listed(project)[0]


def test_a_shallow_clone_is_named_as_the_cause(project, server, tmp_path):
    shop(project)
    git(tmp_path, "clone", "-q", "--depth=1", project.as_uri(), "shallow")

    done = evaluate(tmp_path / "shallow", *UNASKED)

    assert (done.returncode, done.tasks) == (1, [])
    assert "git fetch --unshallow" in done.stderr


def test_tests_that_cannot_run_are_shown_and_tried_again_once_they_can(project, server, tmp_path):
    fix = shop(project)
    check = f"cat {tmp_path / 'package'} && {CHECK}"

    assert "package: No such file" in listed(project, check=check)[1]
    (tmp_path / "package").touch()
    assert listed(project, check=check)[0] == [fix]


def test_a_folder_with_no_history_is_refused(project, server):
    assert "not in a git repository" in evaluate(project).stderr
    git(project, "init", "-q")
    done = evaluate(project)
    assert (done.returncode, "has no commit yet" in done.stderr) == (2, True)
