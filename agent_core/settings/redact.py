"""Finds secrets in text by their shape, and replaces them with a mask."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from string import ascii_letters, digits

MASK = "[redacted]"
Span = tuple[int, int]

_SHORTEST_KEY = 8
_KEY_BODY = r"[-_](?=[\w-]{0,200}\d)(?=[\w-]{40}|[\w-]{0,40}[A-Za-z0-9]{16})[\w-]{16,}"
# What follows each prefix. A pattern that opens with a literal is found many times faster than one that does not.
_TOKENS = {
    **dict.fromkeys(("sk", "rk_live", "nvapi", "xai", "gsk", "glpat", "whsec", "shpat", "dckr_pat"), _KEY_BODY),
    "xox": r"[a-z]" + _KEY_BODY,
    "gh": r"[pousr]_[A-Za-z0-9]{30,}",
    **dict.fromkeys(("hf_", "npm_", "dop_v1_"), r"[A-Za-z0-9]{30,}"),
    **dict.fromkeys(("github_pat_", "pypi-Ag", "ya29.", "AGE-SECRET-KEY-"), r"[\w-]{30,}"),
    "AIza": r"[\w-]{35}",
    **dict.fromkeys(("AKIA", "ASIA"), r"(?=[A-Z]*\d)[0-9A-Z]{16}\b"),
    "LTAI": r"[A-Za-z0-9]{12,20}\b",  # Alibaba Cloud
    "AKID": r"[A-Za-z0-9]{32}\b",  # Tencent Cloud
    "ms-": r"[0-9a-f]{8}-[0-9a-f-]{27}",  # ModelScope
    "SG.": r"[\w-]{22}\.[\w-]{43}",  # SendGrid
    "eyJ": r"[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}",  # JSON web tokens
    "hooks.slack.com/services/": r"\w+/\w+/\w{20,}",
}
_GLM_KEY = r"\.(?<=[0-9a-f]{32}\.)[A-Za-z0-9]{16}\b"
_URL_USER = r"""://([^\s/:@"'<>]{0,200})(?::([^\s/"'?<>]{1,300}))?@"""
_PRIVATE_KEY = r"(?:-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----|Private-Lines: \d+)"
KEY_SIGNS = ("PRIVATE KEY", "Private-Lines")
_KEY_LINE = r"(?:\\r)?(?:\\n|\r?\n)([^\n\\]*)"
_KEY_LINES = 200
# On lower-case ASCII, since a search that ignores case is slow.
LABEL_WORDS = (b"pass", b"pwd", b"secret", b"token", b"key", b"credential", b"salt", b"auth")
_LABEL = (b"(?:%b)" % b"|".join(LABEL_WORDS)) + (
    rb"[\w.-]{0,30}\\?[\"'\]]{0,2}"
    rb"[ \t]{0,40}(?::=|=>|[:=])[ \t]{0,40}|bearer "
)
_IN_A_NAME = f"{ascii_letters}{digits}_.-"
_VALUE = r"""(?i)\\?(["']?)(?:(?:bearer|basic|token) )?([^\s"'\\]{6,2000})"""

_PASSWORD_WORDS = {"password", "passwd", "pass", "pwd", "passphrase", "pgpassword"}
_SECRET_WORDS = _PASSWORD_WORDS | {"secret", "token", "authtoken", "apikey", "secretkey", "credential", "salt"}
_LAST_WORDS = {"auth", "authorization", "credentials", "pw", "psw", "pat"}
_KINDS_OF_KEY = {"api", "access", "private", "signing", "encryption", "master", "license", "app", "client", "account"}
_KINDS_OF_KEY |= {"server", "subscription", "service", "auth"}
_KEYS_OF_DATA = {"cache", "sort", "partition", "primary", "foreign", "range", "routing", "row", "order", "lookup"}
_ABOUT_A_SECRET = set(
    "file path dir url uri endpoint name id type length len ttl expiry expires expiration lifetime timeout limit "
    "header prefix field env var algorithm arn user username host rounds count size regex pattern label "
    "model location hasher hashers template age issuer audience manager region cookie min max mode method provider "
    "backend class engine scheme version days hours minutes seconds enabled required policy format project bucket "
    "store storage encoding table column scope scopes domain email port".split()
)
_STAND_IN = (
    r"(?i)|\$(?-i:[A-Z_][A-Z_0-9]*|[a-z_]+|\d)|\$[({].*|\{.*\}|<.*>|%.*[%s]|\[redacted\].*|\*+|x{3,}|\.{3}|true|false|null|none|nil"
    r"|(?:.*[-_ ])?(?:your|placeholder|changeme|change[-_ ]?(?:me|this)|replace[-_ ]?me|todo|x{4,})(?:[-_ ].*)?"
)
_DEFAULTS = set(
    "password pass passwd secret token admin root user guest test testing example default postgres postgresql mysql "
    "mariadb mongodb rabbitmq redis minioadmin localhost development production required optional disabled enabled "
    "undefined not-needed lm-studio no-key-required sk-no-key-required ollama "
    "pw pwd mypass mypassword mysecret keycloak oauth2".split()
)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_secret_label(name: str, any_key: bool = False) -> bool:
    """Whether a variable or field of this name holds a secret. In code most keys are of tables, unless `any_key`."""
    words = words_of(name)
    if not words or words[-1] in _ABOUT_A_SECRET or name == "PWD":
        return False
    if words[-1] in _LAST_WORDS or not _SECRET_WORDS.isdisjoint(words):
        return True
    if "key" not in words or not {"public", "pub", "publishable"}.isdisjoint(words):
        return False
    return (any_key and _KEYS_OF_DATA.isdisjoint(words)) or not _KINDS_OF_KEY.isdisjoint(words)


def is_stand_in(value: str) -> bool:
    """Whether it only marks where a secret goes, as `${TOKEN}` and `your-key-here` do."""
    return bool(re.fullmatch(_STAND_IN, value))


def is_default(value: str) -> bool:
    """Whether it is a word that ordinary text has too, and that many use as a password on their own machine."""
    return value.lower() in _DEFAULTS


def looks_random(value: str, shortest: int = 16) -> bool:
    """Whether a machine seems to have made it: it has digits and letters, and most of it is not words."""
    if len(value) < shortest or not re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])[!-~]+", value):
        return False
    if re.search(r"\[[^]]*(?:a-z|A-Z|0-9)|^[~^v]?\d{1,4}\.\d{1,4}\.\d", value):  # A regular expression, or a version.
        return False
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{4,}|(?<![^_])[A-Z]{3,}(?![^_])", value)))
    return in_words * 2 < len(value)


def shapes(text: str) -> Iterator[Span]:
    """Where the text has tokens of well-known services, private keys, passwords in URLs and labelled secrets."""
    for prefix, rest in _TOKENS.items():
        if prefix in text:
            found = re.finditer(re.escape(prefix) + rest, text, re.ASCII)
            yield from (match.span() for match in found if _starts_a_word(text, match.start()))
    if len(text) > 32 + 16:
        yield from ((match.start() - 32, match.end()) for match in re.finditer(_GLM_KEY, text, re.ASCII))
    if "://" in text:
        yield from _url_secrets(text)
    if any(sign in text for sign in KEY_SIGNS):
        for header in re.finditer(_PRIVATE_KEY, text):
            yield from _key_lines(text, header.end())
    for label in _labels(text):
        if span := _labelled(text, *label):
            yield span


def _labels(text: str) -> Iterator[Span]:
    """Where `_LABEL` matches. A search for its first words takes a fraction of the time of one for itself."""
    lower, end = text.encode("ascii", "replace").lower(), 0
    words = [word for word in (*LABEL_WORDS, b"bearer ") if word in lower]
    for start in sorted(found.start() for word in words for found in re.finditer(word, lower)):
        if start >= end and (label := re.compile(_LABEL).match(lower, start)):
            end = label.end()
            yield start, end


def shape_clues() -> list[str]:
    """Patterns for ripgrep, one of which matches each line where `shapes` finds something, or a key's header."""
    tokens = [re.escape(prefix) + re.sub(r"\(\?=[^)]*\)", "", rest) for prefix, rest in _TOKENS.items()]
    label = re.sub(r"\{0,\d\d\}", "*", _LABEL.decode())
    value = r"""\\?["']?(?:(?:bearer|basic|token) )?[^\s"'\\]*\d"""
    variable = r"""(?:PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|SALT|AUTH)[A-Z0-9_.-]*=\\?["']?\S"""
    others = [
        r"[0-9a-f]{32}\.[A-Za-z0-9]{16}",
        r"""://[^\s/"'<>]*@""",
        f"(?i:(?:{label}){value})",
        variable,
        *KEY_SIGNS,
    ]
    return [f"(?-u:{pattern})" for pattern in (*tokens, *others)]


def places(text: str, value: str) -> Iterator[Span]:
    start = text.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = text.find(value, start + len(value))


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order, with those that overlap joined."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def masked(text: str, spans: Iterable[Span]) -> str:
    parts, position = [], 0
    for start, end in merged(spans):
        parts += [text[position:start], MASK]
        position = end
    return "".join([*parts, text[position:]])


def is_key(value: str) -> bool:
    """Whether it is a real key. Local servers take any, so people give words such as `lm-studio`."""
    return len(value) >= _SHORTEST_KEY and not re.fullmatch(r"(?i)[a-z]{1,11}(?:[-_ ][a-z]{1,11}){0,3}", value)


def redact_known(text: str, keys: Iterable[str]) -> str:
    """Mask only these keys."""
    return masked(text, (span for key in keys if key in text and is_key(key) for span in places(text, key)))


def redact(text: str, keys: Iterable[str] = ()) -> str:
    """Mask these keys, and whatever has the shape of a secret."""
    text = redact_known(text, keys)
    return masked(text, shapes(text))


def _starts_a_word(text: str, at: int) -> bool:
    before = text[max(at - 2, 0) : at]
    return not re.search(r"[A-Za-z0-9]\Z", before) or before in ("\\n", "\\t")


def _url_secrets(text: str) -> Iterator[Span]:
    for match in re.finditer(_URL_USER, text):
        if looks_random(match[1], 20) and not is_stand_in(match[1]):
            yield match.span(1)
        if match[2] and not (is_stand_in(match[2]) or is_default(match[2])):
            yield match.span(2)


def _key_lines(text: str, start: int) -> Iterator[Span]:
    """The span of each line of a key, after any prefix from a read, a search or a diff, so that lines keep count."""
    if on_one_line := re.compile(r" ?((?:[A-Za-z0-9+/=]{16,} ?)+)").match(text, start):
        yield on_one_line.span(1)
    begun = False
    for number, line in enumerate(islice(re.compile(_KEY_LINE).finditer(text, start, start + 50_000), _KEY_LINES)):
        body = re.search(r"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]+=*(?=[\s\"',]*$)", line[1])
        is_full = body is not None and len(body[0]) >= 40
        if body and (is_full or begun) and "-----" not in line[1]:
            yield line.start(1) + body.start(), line.start(1) + body.end()
        if not is_full and (begun or number > 4):
            return
        begun = is_full


def _labelled(text: str, start: int, end: int) -> Span | None:
    """The value after a label such as `api_key = `, unless it is code or a made-up example."""
    if not (found := re.compile(_VALUE).match(text, end)):
        return None
    value, quoted = found[2], bool(found[1])
    if not quoted:
        value = re.split(r"&(?=\w+=)|[,;)}\]]+$", value)[0]
    if len(value) < _SHORTEST_KEY:
        return None
    if not (re.search(r"\d", value) or text[end - 1] == "=") or is_stand_in(value) or is_default(value):
        return None
    before = text[max(start - 80, 0) : start].rpartition("\n")[2]
    opening = before.rstrip(_IN_A_NAME)
    name = re.split(r"[^\w.-]", text[start - len(before) + len(opening) : end], flags=re.ASCII)[0].lstrip("-")
    span = found.start(2), found.start(2) + len(value)
    if name.lower() == "bearer":
        return span if looks_random(value, 12) else None
    if not quoted and re.search(r"[(\[{`]|,\w+:|Key|Auth|Token$", value):
        return None
    # A whole line of an environment or a .env, perhaps as a diff or a search shows it.
    is_variable = name.isupper() and text.endswith(f"{name}=", 0, end)
    is_line = re.search(r"(?:^ ?|[:│]|export |declare -x )\+?\Z", opening) and re.compile(r"[\"']?\r?(?:\n|\Z)").match(
        text, found.end()
    )
    if is_variable and is_line and is_secret_label(name, any_key=True):
        return span if not re.match(r"[~.]?/|[a-z_]+\.[a-zA-Z_.]+$", value) else None
    shortest = 16 if _PASSWORD_WORDS.isdisjoint(words_of(name)) else 10
    return span if is_secret_label(name) and looks_random(value, shortest) else None
