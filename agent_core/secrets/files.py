"""Which files hold secrets, where they are, and which of their values are secret."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from jace.agent_core.errors import SettingsError
from jace.agent_core.settings.redact import (
    LABEL_WORDS,
    is_default,
    is_secret_label,
    is_stand_in,
    looks_random,
    shapes,
    words_of,
)
from jace.agent_core.settings.typed_file import read_typed
from jace.agent_core.text.regex import regex

_SECRET = regex(
    r"\.env([._-].+|rc)?|.+\.env|\.flaskenv|\.dev\.vars(\..+)?|id_(rsa|dsa|ecdsa|ed25519)(_\w+)?"
    r"|.+\.(pem|key|p12|pfx|jks|keystore|ppk|tfstate)|\.(netrc|pgpass|pypirc|npmrc|git-credentials|secrets)"
    r"|\.?(secrets?|credentials)\.(json|ya?ml|toml|ini|txt)"
)
_PUBLIC = regex(r".*\.(example|sample|template|dist|pub)(\.\w+)?|(cacert|cert|fullchain|public)\.pem")
_BACKUP = regex(r"^#|(~|#|\.(bak|old|orig|save|backup|swp|~\d+~))+$")
# These are mostly settings, so reading one needs no approval. The secrets among them are masked.
_MAY_HOLD_SECRETS = regex(r"credentials|.+\.tfvars|client_secret.*\.json|\.my\.cnf|local\.settings\.json")
_SECRET_FOLDERS = {".ssh", ".aws", ".gnupg"}
_OF_TOOLS = (".aws/credentials", ".docker/config.json", ".kube/config", ".config/gh/hosts.yml")
_IN_THE_HOME = (".env", ".netrc", ".pgpass", ".pypirc", ".npmrc", ".git-credentials", ".my.cnf", *_OF_TOOLS)
_LOGINS = """
    .ssh .gnupg .aws .azure .kube .docker .oci .aliyun .password-store .vault-token .my.cnf .s3cfg .boto .pki .mozilla
    .thunderbird .bash_history .zsh_history .claude.json .claude/.credentials.json .codex/auth.json .gemini .qwen
    .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings-security.xml .terraform.d .pulumi
    .cache/huggingface/token .cache/huggingface/stored_tokens .huggingface .kaggle .config/gh .config/hub
    .config/glab-cli .config/gcloud .config/doctl .config/rclone .config/op .config/sops .config/github-copilot
    .config/git/credentials .config/pypoetry/auth.toml .config/composer/auth.json .config/containers/auth.json
    .config/google-chrome .config/chromium .config/microsoft-edge .config/BraveSoftware .local/share/keyrings
    .local/share/kwalletd .local/share/opencode/auth.json .local/share/uv/credentials .local/share/fish/fish_history
""".split()
_SKIPPED_FOLDERS = {".git", ".hg", ".svn", "node_modules", "site-packages", "__pycache__", ".cache", ".tox", "target"}
_MOST_FOLDERS = 20_000
_READ_WHOLE, _LARGEST = 200_000, 50_000_000
_LONGEST_VALUE = 4000

_PAIR = (
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*(?:=|:(?![ \t]*[{\[]|/))[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|[^\n]*)"""
    r"|\b(password)[ \t]+([^\s=:]\S*)"
)
# `Server=db;Password=…;`, `host=db password=…`, `?password=…&` and `user:…@tcp(db)/name`.
_IN_A_CONNECTION = r"(?i)[;&? ](?:password|pwd|accountkey|sharedaccesskey)=([^;&\s]+)|^[\w.-]+:(\S+)@(?:tcp|unix)?[(/]"
_NAME_WITH_NUMBERS = r"[A-Za-z]{3,}(?:[-_.:/][A-Za-z0-9]{1,10})+"
_PUBLIC_WORDS = set(
    "id sha commit hash digest version rev revision ref release build tag image model host url uri arn bucket region "
    "path dir file public publishable name email tenant".split()
)


class Secret(NamedTuple):
    value: str
    label: str = ""
    """The name that must precede it, for a value that ordinary text has too, such as `postgres`."""


def is_secret_name(name: str) -> bool:
    name = _BACKUP.sub("", name.lower())
    return bool(_SECRET.fullmatch(name)) and not _PUBLIC.fullmatch(name)


def keys_in(home: Path) -> list[Path]:
    """Where the keys and logins of a home folder lie. Not all of these exist."""
    found = [home / name for name in (*_LOGINS, *_IN_THE_HOME)]
    with suppress(OSError):
        found += [path for path in home.iterdir() if is_secret_name(path.name)]
    # A virtual environment is often called `.env`.
    return [path for path in found if not os.path.exists(path / "pyvenv.cfg")]  # noqa: PTH110


def is_secret_path(path: Path) -> bool:
    """Whether its name or its folder says that it holds secrets. It need not exist."""
    in_secret_folder = not _SECRET_FOLDERS.isdisjoint(map(str.lower, path.parts))
    return is_secret_name(path.name) or (in_secret_folder and path.suffix != ".pub")


def may_hold_secrets(path: Path) -> bool:
    is_a_tools = path.as_posix().endswith(_OF_TOOLS)
    return is_a_tools or is_secret_path(path) or bool(_MAY_HOLD_SECRETS.fullmatch(path.name.lower()))


def in_the_home(home: Path) -> list[Path]:
    return [home / name for name in _IN_THE_HOME]


def in_variables(variables: Mapping[str, str]) -> set[Secret]:
    pairs = [(name, value.strip()) for name, value in variables.items() if len(value) <= _LONGEST_VALUE]
    found = {Secret(value[start:end]) for _, value in pairs for start, end in shapes(value)}
    return _unlabel_distinctive(found | _labelled(pairs), ())


def in_text(text: str, name: str = "", public: Iterable[str] = ()) -> set[Secret]:
    """The secrets of a secret file in any of the usual formats. `public` are words that are known to be none."""
    pairs = list(_pairs(text))
    if name == ".pgpass":
        pairs = [("password", line.split(":", 4)[-1]) for line in text.splitlines() if line.count(":") >= 4]
    elif len(alone := text.split()) == 1 and not any(value for _, value in pairs):
        pairs = [("secret", alone[0])]
    found = _labelled(pairs) | {Secret(text[start:end]) for start, end in shapes(text)}
    others = [(label, value) for label, value in pairs if not is_secret_label(label, any_key=True)]
    for label, value in others:
        words = words_of(label)
        if not {"webhook", "hook", "dsn"}.isdisjoint(words):
            found |= {Secret(part) for part in re.findall(r"[\w-]+", value) if looks_random(part)}
        elif _PUBLIC_WORDS.isdisjoint(words) and not re.search(r"://|^[~.]?/|^[0-9a-f]{40}$", value):
            found |= (
                {Secret(value)} if looks_random(value, 20) and not re.fullmatch(_NAME_WITH_NUMBERS, value) else set()
            )
    return _unlabel_distinctive(
        found, [*public, *(value for _, value in others if "://" not in value and value.isalpha())]
    )


def in_file(path: Path, any_kind: bool = False) -> set[Secret]:
    """The secrets of a secret file or a private key. With `any_kind`, also those that another file shows by shape."""
    if not (any_kind or may_hold_secrets(path) or _is_private_key(path)):
        return set()
    text = _read(path)
    if any_kind and not may_hold_secrets(path):
        return {Secret(text[start:end]) for start, end in shapes(text)}
    examples = (path.with_name(path.name + ending) for ending in (".example", ".sample", ".template"))
    shared = {value for example in examples for value in _made_up(example, path, text)}
    return {secret for secret in in_text(text, path.name, path.parts) if secret.value not in shared}


class Finder:
    """Finds the secret files below a folder, ignored ones too. It lists a folder again only once that has changed."""

    def __init__(self) -> None:
        self._listed: dict[str, tuple[int, list[str], list[Path]]] = {}

    def below(self, top: Path) -> list[Path]:
        found, waiting = [], deque([str(top)])
        for _ in range(_MOST_FOLDERS):
            if not waiting:
                break
            folders, files = self._list(waiting.popleft())
            waiting += folders
            found += files
        return found

    def inside(self, folder: Path) -> list[Path]:
        return self._list(str(folder))[1]

    def _list(self, folder: str) -> tuple[list[str], list[Path]]:
        try:
            status = os.stat(folder)  # noqa: PTH116
            stamp = hash((status.st_mtime_ns, status.st_size, status.st_nlink))
            if self._listed.get(folder, (None,))[0] != stamp:
                with os.scandir(folder) as entries:
                    self._listed[folder] = (stamp, *_sorted_out(folder, list(entries)))
        except OSError:
            return [], []
        return self._listed[folder][1:]


def _sorted_out(folder: str, entries: list[os.DirEntry[str]]) -> tuple[list[str], list[Path]]:
    folders, files = [], []
    all_secret = not _SECRET_FOLDERS.isdisjoint(folder.split(os.sep))  # noqa: PTH206
    for entry in entries:
        name = entry.name.lower()
        if entry.is_dir(follow_symlinks=False):
            folders += [] if name in _SKIPPED_FOLDERS else [entry.path]
            continue
        by_name = all_secret or is_secret_name(name) or _MAY_HOLD_SECRETS.fullmatch(name)
        if by_name or (("." not in name or "key" in name) and _is_private_key(Path(entry.path))):
            files.append(Path(entry.path))
    return folders, files


def _made_up(example: Path, real: Path, real_text: str) -> set[str]:
    """The values of an example that can be taken for public. One that was copied from the real file has none."""
    text = _read(example)
    with suppress(OSError):
        if text == real_text and example.stat().st_mtime_ns > real.stat().st_mtime_ns:
            return set()
    return {value for _, value in _pairs(text) if not looks_random(value, 10)}


def _is_private_key(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with FileIO(path) as file:
                return bool(re.match(rb"\s*(?:-----BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File)", file.read(100)))
    return False


def _read(path: Path) -> str:
    try:
        text = read_typed(path, any_size=True) if path.stat().st_size <= _LARGEST else ""
    except (SettingsError, OSError):
        return ""
    if len(text) <= _READ_WHOLE:
        return text
    # A large one, such as Terraform's state, is mostly ids that only look random. Only named secrets count in it.
    named = re.compile(b"|".join(LABEL_WORDS).decode())
    return "\n".join(line for line in dict.fromkeys(text.split("\n")) if named.search(line.lower()))


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    """Names and values, as written and, where that differs, as a program would read them."""
    for match in re.finditer(_PAIR, text):
        label, value = match[1] or match[3], (match[2] or match[4] or "").strip()
        if len(value) > _LONGEST_VALUE:
            continue
        if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1]
            if "\\" in value and "\\n" not in value:
                yield label, re.sub(r"\\(.)", r"\1", value)
        else:
            value = re.split(r"(?:^|\s+)#\s|\s+#", value)[0]
        yield from ((label, line.strip()) for line in value.split("\n") if "-----" not in line)


def _labelled(pairs: Iterable[tuple[str, str]]) -> set[Secret]:
    """The secrets under a name that marks one. A path or an address there only says where the secret is."""
    pairs = list(pairs)
    pairs += [("password", each[1] or each[2]) for _, value in pairs for each in re.finditer(_IN_A_CONNECTION, value)]
    return {
        Secret(value, label)
        for label, value in pairs
        if is_secret_label(label, any_key=True) and not re.fullmatch(r"[~.]{0,2}/[\w./-]*[/.][a-z_.-]+|\w+://.*", value)
    }


def _unlabel_distinctive(found: set[Secret], public: Iterable[str]) -> set[Secret]:
    """Drop the label of each value that no ordinary text would have, so that it is masked wherever it stands."""
    common = {word.lower() for word in public}

    def stands_out(value: str) -> bool:
        shortest = 6 if re.search(r"\d", value) and re.search(r"[^\d.]", value) else 8
        if not value.isascii() or re.search(r"[A-Za-z]\d+[A-Za-z]", value):
            shortest = 4
        return len(value) >= shortest and not is_default(value) and value.lower() not in common

    real = (secret for secret in found if not is_stand_in(secret.value) and secret.value not in ("0", "1"))
    return {
        Secret(secret.value) if stands_out(secret.value) else secret
        for secret in real
        if secret.label or stands_out(secret.value)
    }
