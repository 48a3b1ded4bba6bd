"""URLs are only judged here, never fetched."""

import pytest

from jace.agent_core.policy.action import Action


def judge(policy, url):
    return policy.judge(Action("web_fetch", "network", arguments={"url": url}))


@pytest.mark.parametrize(
    ("pattern", "covered", "not_covered"),
    [
        ("a.example", "https://a.example http://A.example.:81/x", "https://a.example.evil https://a.example@evil/"),
        ("domain:*.a.example", "https://docs.a.example/x", "https://evil/x.a.example https://a.example"),
        ("https://*.a.example/*", "https://b.a.example:443?q", "https://evil/.a.example/ http://b.a.example/"),
        (
            "https://a.example/docs/*",
            "https://a.example/docs/1",
            "https://a.example/docs/../x https://a.example:8/docs/",
        ),
        ("例子.example", "https://xn--fsqu00a.example/ https://例子.example", "https://例.example"),
        ("*", "http://a.example:8/x", ""),
    ],
)
def test_an_allow_rule_covers_its_site_and_nothing_that_looks_like_it(make_policy, pattern, covered, not_covered):
    policy = make_policy(allow=[f"web_fetch({pattern})"])
    urls = f"{covered} {not_covered}".split()
    assert [url for url in urls if judge(policy, url).outcome == "allow"] == covered.split()


def test_no_other_spelling_escapes_a_deny_rule(make_policy):
    policy = make_policy(mode="auto", deny=["web_fetch(https://a.example/private/*)"])
    for url in (
        " HTTP://me@A.example.:8080/private/x",
        "https://a.example//x/../%70rivate/",
        "https://a。example/private/x",
    ):
        assert judge(policy, url).outcome == "deny", url
    assert judge(policy, "https://a.example/public").outcome == "allow"
    assert judge(make_policy(mode="auto", deny=["web_fetch(http://*)"]), "https://a.example").outcome == "allow"


@pytest.mark.parametrize("url", ["https://A.example/x?y", "http://[2001:db8::1]:81/", "https://me@例子.example"])
def test_the_offered_rule_allows_the_call(make_policy, url):
    assert judge(make_policy(allow=judge(make_policy(), url).rules), url).outcome == "allow"
