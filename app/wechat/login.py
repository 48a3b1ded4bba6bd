"""Logs in by QR code, and stores the account that is bound."""

import asyncio
import io
import signal
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import qrcode
from filelock import FileLock, Timeout

from jace.agent_core.errors import JaceError, SettingsError
from jace.agent_core.events.data import Data
from jace.agent_core.settings.atomic import make_private_folder
from jace.agent_core.settings.config import Config
from jace.agent_core.settings.core_tables import Wechat
from jace.agent_core.settings.state_file import StateFile
from jace.agent_core.text import local_duration, one_line
from jace.agent_core.text.language import Message, tr
from jace.agent_core.workspace.programs import own_command
from jace.app.wechat.gateway import Code, Gateway, Say, Scan, admitted, configured

# A theme's own colours could invert the code or leave it too faint to scan.
_WHITE_ON_BLACK = "\x1b[38;5;231;48;5;16m{}\x1b[0m"


class Binding(Data, frozen=True, kw_only=True):
    token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    user: Annotated[str, msgspec.Meta(min_length=1)]
    """Who scanned the code: the only sender whose messages are read."""
    bot: str
    gateway: str
    """Where the token was issued."""
    address: str
    """Where that gateway wants it used."""
    expired: bool = False


def folder(config: Config) -> Path:
    return config.folder("state") / "wechat"


def read_binding(config: Config) -> Binding | None:
    file = _file(config)
    return file.shaped(data, Binding) if (data := file.read()) else None


def save_binding(config: Config, binding: Binding) -> None:
    with _file(config).edit() as data:
        data.update(msgspec.to_builtins(binding))


@contextmanager
def sole_use(config: Config) -> Iterator[None]:
    """Lock the account for this process, since two pollers would each take some of the messages."""
    lock = FileLock(folder(config) / "lock")
    try:
        make_private_folder(folder(config))
        lock.acquire(blocking=False)
    except Timeout:
        raise JaceError("Another `jace wechat` is already running. Stop it first.") from None
    except OSError as error:
        raise SettingsError(
            "Cannot write to {folder}: {reason}. Make it writable.", folder=folder(config), reason=Message.detail(error)
        ) from None
    try:
        yield
    finally:
        lock.release()


def _file(config: Config) -> StateFile:
    # The path guard takes a file of this name for a secret, should a project hold JACE_HOME.
    return StateFile(folder(config) / "credentials.json")


async def set_up(config: Config, say: Say) -> None:
    settings, earlier = config.settings.wechat, read_binding(config)
    address = configured(settings)
    # Shown a token that it knows, the gateway answers "already bound" and issues no other.
    kept = earlier if earlier and earlier.gateway == address and not earlier.expired else None
    try:
        async with asyncio.timeout(settings.login_seconds):
            scan = await _log_in(settings, [kept.token] if kept else [], say)
    except TimeoutError:
        raise JaceError(
            "No scan was confirmed in {time}. {again}",
            time=local_duration(settings.login_seconds),
            again=_again(),
        ) from None
    if scan.status == "confirmed":
        kept = _binding(scan, settings)
        save_binding(config, kept)
    elif not kept:
        raise JaceError(
            "That account is bound already, but Jace has no valid token. Unbind it in WeChat. {again}",
            again=_again(),
        )
    say(
        tr(
            "Bound to {user}. Run `{jace} wechat start` in a project, and write to the bot.",
            jace=own_command(),
            user=one_line(kept.user),
        )
    )


def drawn(link: str, coloured: bool) -> str:
    """The QR code, two rows to a line. The characters draw its light parts."""
    code, text = qrcode.QRCode(error_correction=qrcode.ERROR_CORRECT_L), io.StringIO()
    code.add_data(link)
    code.print_ascii(text, invert=True)
    return "\n".join(_WHITE_ON_BLACK.format(line) if coloured else line for line in text.getvalue().splitlines())


async def _log_in(settings: Wechat, tokens: list[str], say: Say) -> Scan:
    for _ in range(settings.login_codes):
        async with aclosing(Gateway(configured(settings), settings)) as gateway:
            code = await gateway.new_code(tokens)
            say(drawn(code.qrcode_img_content, sys.stdout.isatty()))
            say(tr("Scan this with WeChat, or open {link}", link=one_line(code.qrcode_img_content, 2000)))
            if scan := await _follow(gateway, code, settings, say):
                return scan
    raise JaceError(
        Message.plural(
            "Gave up after {n} QR code. {again}",
            "Gave up after {n} QR codes. {again}",
            settings.login_codes,
            again=_again(),
        )
    )


async def _follow(gateway: Gateway, code: Code, settings: Wechat, say: Say) -> Scan | None:
    """Poll until the code is scanned and confirmed. `None` if a new code is needed."""
    digits = last = ""
    while True:
        scan = await gateway.with_retries(partial(gateway.scan, code, digits), say)
        match scan.status:
            case "confirmed" | "binded_redirect":
                return scan
            case "expired" | "verify_code_blocked":
                say(tr("That code has expired.") if scan.status == "expired" else tr("Too many wrong digits."))
                return None
            case "scaned" if last != scan.status:
                digits = ""
                say(tr("Scanned. Confirm on your phone."))
            case "scaned_but_redirect" if scan.redirect_host:
                gateway.address = admitted(f"{gateway.address.partition(':')[0]}://{scan.redirect_host}", settings)
            case "need_verifycode":
                say(
                    tr("Those were wrong. Type the digits again:")
                    if digits
                    else tr("Type the digits shown on your phone:")
                )
                digits = _typed_digits()
        last = scan.status
        await asyncio.sleep(settings.pause_seconds)


def _typed_digits() -> str:
    # The event loop has nothing else to do meanwhile, but its own handler would keep Ctrl+C waiting for Enter.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return "".join(unicodedata.normalize("NFKC", input()).split())
    except EOFError:
        raise JaceError(
            "WeChat wants the digits shown on your phone. Run `{jace} wechat setup` in a terminal.", jace=own_command()
        ) from None
    finally:
        signal.signal(signal.SIGINT, handler)


def _binding(scan: Scan, settings: Wechat) -> Binding:
    gateway = configured(settings)
    fields = {"token": scan.bot_token, "user": scan.ilink_user_id, "bot": scan.ilink_bot_id, "gateway": gateway}
    try:
        return msgspec.convert(fields | {"address": admitted(scan.baseurl or gateway, settings)}, Binding)
    except msgspec.ValidationError:
        raise JaceError(
            "The gateway confirmed the scan without a usable token and account. {again}", again=_again()
        ) from None


def _again() -> Message:
    return Message("Run `{jace} wechat setup` again.", jace=own_command())
