"""Pure calls: no test here opens a connection."""

import pytest

from jace.agent_core.errors import ToolError
from jace.agent_core.features.web.download import admitted, kind_of, parse_url

KINDS = {
    "loopback": "127.0.0.1 127.9.9.9 0.0.0.0 ::1 :: ::ffff:127.0.0.1 ::ffff:7f00:1 64:ff9b::7f00:1 2002:7f00:1::",
    "link-local": "169.254.169.254 fe80::1 fe80::1%eth0 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe",
    "private": "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.100.100.200 198.18.0.1 0.1.2.3 192.0.0.192"
    " 255.255.255.255 168.63.129.16 fd00:ec2::254 ::ffff:10.0.0.1 2002:c0a8:101:: 2001::1",
    "reserved": "224.0.0.1 ff02::1 fec0::1 ::7f00:1 ::ffff:0:7f00:1",
    "public": "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808",
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_address_is_judged_by_where_it_leads(kind):
    addresses = KINDS[kind].split()
    assert {address: kind_of(address) for address in addresses} == dict.fromkeys(addresses, kind)


def test_of_several_addresses_only_the_public_ones_are_used():
    assert admitted(parse_url("https://mixed.example"), ["10.0.0.1", "8.8.8.8", "::1"], ()) == ["8.8.8.8"]


@pytest.mark.parametrize(
    ("entry", "url", "address", "allowed"),
    [
        ("localhost", "http://LOCALHOST.:3000", "::1", True),
        (" http://localhost:3000/ ", "http://localhost:3000/a", "127.0.0.1", True),
        ("localhost:3000", "http://localhost:3001", "127.0.0.1", False),
        ("localhost", "http://localhost.evil.example", "127.0.0.1", False),
        ("localhost", "http://localhost@evil.example", "127.0.0.1", False),
        ("127.0.0.1", "http://localhost", "127.0.0.1", True),
        ("127.0.0.1", "http://127.0.0.2", "127.0.0.2", False),
        ("::1", "http://[::1]:81", "::1", True),
        ("[::1]:80", "http://[::1]:81", "::1", False),
        ("10.1.0.0/16", "http://wiki", "::ffff:10.1.2.3", True),
        ("10.1.0.0/16", "http://wiki", "10.2.2.3", False),
        ("*.corp.example", "https://wiki.corp.example", "10.0.0.1", True),
        ("*.corp.example", "https://evilcorp.example", "10.0.0.1", False),
        ("10.*", "http://10.evil.example", "169.254.169.254", False),
    ],
)
def test_the_allow_list_admits_only_what_it_names(entry, url, address, allowed):
    assert bool(admitted(parse_url(url), [address], [entry])) is allowed


@pytest.mark.parametrize(
    "url",
    [
        "file:///etc/passwd",
        "ftp://a.example",
        "a.example",
        "",
        "http://",
        "http://a:0",
        "http://a:99999",
        "http://[::1",
        "http://a b/",
    ],
)
def test_only_whole_http_and_https_urls_pass(url):
    with pytest.raises(ToolError, match=r"Only http and https|not a valid URL"):
        parse_url(url)
