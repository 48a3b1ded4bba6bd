"""Binding an account, and where its token may go."""

import io
import json

import pytest
import qrcode

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.settings.core_tables import Wechat
from jace.app.wechat.gateway import admitted, configured
from jace.app.wechat.login import drawn, read_binding
from support.runs import jace
from support.wechat_gateway import LINK, OWNER, TOKEN, WechatGateway


def test_setup_shows_a_code_and_keeps_the_token_private(gateway, project, home):
    gateway.scans += ["wait", "scaned", "scaned"]
    done = jace(project, "wechat", "setup")
    assert done.returncode == 0, done.stderr
    assert drawn(LINK, coloured=False) in done.stdout and f"Bound to {OWNER}" in done.stdout
    assert done.stdout.count("Scanned") == 1 and TOKEN not in done.stdout + done.stderr
    file = home / ".jace/state/wechat/credentials.json"
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert json.loads(file.read_text()).items() >= {"version": 1, "token": TOKEN, "user": OWNER}.items()


def test_the_drawing_has_the_codes_modules_and_its_quiet_zone():
    code = qrcode.QRCode(error_correction=qrcode.ERROR_CORRECT_L, border=4)
    code.add_data(LINK)
    lines = drawn(LINK, coloured=False).split("\n")
    dark = [[cell not in light for cell in line] for line in lines for light in ("█▀", "█▄")]
    assert dark[:-1] == code.get_matrix()


async def test_an_expired_code_is_replaced_three_times_at_most(unbound, gateway):
    gateway.scans += ["expired", "verify_code_blocked", "expired"]
    with pytest.raises(JaceError, match="3 QR codes"):
        await unbound.set_up()
    assert [asked["qrcode"] for asked in gateway.sent_to("get_qrcode_status")] == ["key+1", "key+2", "key+3"]


async def test_setup_gives_up_when_nobody_scans(unbound, gateway):
    gateway.scans += ["wait"] * 1000
    with pytest.raises(JaceError, match="No scan was confirmed"):
        await unbound.set_up({"wechat.login_seconds": 0.1})


async def test_the_digits_on_the_phone_are_asked_for_until_they_are_right(unbound, gateway, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("111\n１２ 3\n"))
    gateway.scans += ["need_verifycode", "need_verifycode"]
    await unbound.set_up()
    assert [asked.get("verify_code") for asked in gateway.sent_to("get_qrcode_status")] == [None, "111", "123"]
    assert any("were wrong" in line for line in unbound.lines)


async def test_an_account_that_is_bound_already_keeps_its_token(unbound, gateway, make_config):
    await unbound.set_up()
    gateway.scans.append("binded_redirect")
    await unbound.set_up()
    assert [asked["local_token_list"] for asked in gateway.sent_to("get_bot_qrcode")] == [[], [TOKEN]]
    assert read_binding(make_config()).token == TOKEN


@pytest.mark.parametrize("lack", [{"ilink_user_id": ""}, {"bot_token": None}, {"bot_token": "two\nlines"}])
async def test_a_confirmation_without_an_account_or_a_token_binds_nobody(unbound, gateway, make_config, lack):
    gateway.scans.append(gateway.confirmed(**lack))
    with pytest.raises(JaceError, match="without a usable token"):
        await unbound.set_up()
    assert read_binding(make_config()) is None


async def test_another_host_is_used_only_if_it_is_listed(unbound, gateway, make_config):
    with WechatGateway() as other:
        redirect = {"status": "scaned_but_redirect", "redirect_host": other.host}
        for scan in (redirect, gateway.confirmed(baseurl=other.url)):
            gateway.scans.append(scan)
            with pytest.raises(JaceError, match=r"wechat\.hosts"):
                await unbound.set_up()
        assert not other.requests and read_binding(make_config()) is None

        gateway.scans.append(redirect)
        await unbound.set_up({"wechat.hosts": [other.host]})
        assert read_binding(make_config()).address == other.url


async def test_a_token_never_goes_to_a_gateway_that_did_not_issue_it(chat):
    with WechatGateway() as other:
        chat.start({"wechat.gateway": other.url})
        with pytest.raises(SettingsError, match="was bound at"):
            await chat.task
        await chat.set_up({"wechat.gateway": other.url})
        assert other.sent_to("get_bot_qrcode")[0]["local_token_list"] == []


@pytest.mark.parametrize(
    "address",
    [
        "http://a.chat.example",
        "http://gate.example",
        "https://a.chat.example.other.example",
        "https://achat.example",
        "https://a.chat.example@other.example",
        "https://other.example\\.chat.example",
        "https://other.example/a.chat.example",
        "https://other.example#.chat.example",
        "https://a.chat.example:8443",
        "https://a.chat.example\n",
        "a.chat.example",
    ],
)
def test_an_address_that_only_looks_right_is_refused(address):
    settings = Wechat(gateway="https://gate.example", hosts=("*.chat.example",))
    assert admitted("https://A.chat.example:443/", settings) == "https://A.chat.example:443"
    with pytest.raises(JaceError, match="nothing was sent"):
        admitted(address, settings)


def test_the_gateway_is_never_reached_in_the_clear():
    with pytest.raises(SettingsError, match=r"wechat\.gateway"):
        configured(Wechat(gateway="http://gate.example"))


@pytest.mark.parametrize("name", ["credentials.json", "journal.json"])
async def test_a_newer_file_is_refused_and_left(chat, home, name):
    file = home / ".jace/state/wechat" / name
    file.write_text('{"version": 2}')
    chat.start()
    with pytest.raises(SettingsError, match="Upgrade Jace"):
        await chat.task
    assert file.read_text() == '{"version": 2}'


async def test_start_without_an_account_says_what_to_do(unbound):
    unbound.start()
    with pytest.raises(SettingsError, match="jace wechat setup"):
        await unbound.task
