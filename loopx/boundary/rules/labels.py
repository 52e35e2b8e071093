"""Credentials with no format of their own, known by what stands next to them."""

from __future__ import annotations

from loopx.boundary.rules import Rule
from loopx.boundary.rules.values import (
    ALNUM,
    DIGITS,
    LETTERS,
    decoded,
    is_filler,
    is_random,
    is_secret,
    run_before,
    words,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# "Key" is mostly a word of dictionaries and databases. It labels a secret only after one of these.
_SECRET_KEYS = _set(
    "api apikey x access accesskey secret secretkey private privatekey priv auth app appkey client license "
    "licence encryption encrypt signing sign master account subscription service admin hmac aes jwt session "
    "shared preshared consumer application write deploy webhook integration routing"
)
# A label with one of these in its name holds an identifier or something published.
_HARMLESS = _set(
    "public pub publishable anon site idempotency cache next page pagination continuation cursor marker sync "
    "change lock lease fencing claim cancel cancellation request task csrf xsrf example sample fake dummy mock "
    "grant action devstore gpg pgp kms partition primary sort hash hashed encrypted host ssh"
)
# A password made of these alone, with any digits, is a stand-in.
_COMMON = _set(
    "a an the my your our some any no not is and or of to me new old other wrong bad invalid valid good "
    "default real top super very strong secure long random plain text string str value here pass passwd password "
    "passphrase pwd pw word secret secrets token key api auth oauth basic x user username name login admin root "
    "guest db database test testing dev demo local foo bar baz abc xyz qwerty asdf change postgres mysql redis "
    "minio minioadmin rabbitmq mongo tiger proxy none null true false required optional sha md utf base p ssw rd"
)
_STAND_INS = _set(
    "your fake dummy sample mock test example changeme placeholder hidden masked todo insert enter"
)

_NAMES_OF_SECRETS = b"Key _key _KEY Token token TOKEN ecret ECRET assword ASSWORD".split()
_TEMPLATES = b"${ {{ #{ $( %(  *** ... ://".split()
# Publishable keys, public keys and digests. A JWT has a rule that reads it.
_NOT_SECRET = (
    b"pk_",
    b"pk.",
    b"phc_",
    b"sb_publishable_",
    b"AAAAB3Nza",
    b"AAAAC3Nza",
    b"MIIBIjAN",
    b"sha256",
    b"sha512",
    b"eyJ",
)

_QUOTE = r"""(?:\\{0,3}["'`]|“|”|‘|’|「|」)"""
_WORD = r"[\w.-]{1,24}+"
# What may stand between a label and its value.
_LINK = (
    r"(?:[_.-]?(?i:base|value|string|str|hex|b64|prod|production|staging|dev|live|old|new|\d{1,2}))?+"
    rf"(?:{_QUOTE}?[\]*]{{0,2}}(?:: ?&?(?:str|string|String)(?= ?=)| string(?= =))?"
    r"[ \t]{0,24}+(?:=>|:=|[=:|]|：|＝|是|为|就是|改为|改成|设置为|设为)(?:：|:|\*\*)?[ \t]{0,24}+"
    rf"|(?: (?:for|of|on|to|in)(?: {_WORD}){{1,3}}?)?(?::| (?:is|was|is now|set to|to):?) "
    rf"|{_QUOTE}?(?:,? |\s{{1,24}}+)value[=:] ?|[\"'], ?(?=[\"'])|[(>]|:\r?\n[ \t]{{0,24}}+|[ \t]{{1,4}}|(?<![ -~]))"
)
_NAME = ALNUM + b"_-."


def _cases(labels: str) -> list[str]:
    return [case for label in labels.split() for case in {label, label.title(), label.upper()}]


def _label(found: Found) -> tuple[bytes, list[str]]:
    """The name that the label ends, and its words. In prose, the word before counts too."""
    data, at = found.string, found.start()
    name = run_before(data, at, _NAME)
    lead = run_before(data, at - 1, LETTERS) if not name and data[at - 1 : at] == b" " else b""
    own = data[at : found.start(1)]
    name += own[: len(own) - len(own.lstrip(LETTERS))]
    return name, words(lead + b" " + name.rpartition(b".")[2])


def _is_labelled_secret(found: Found) -> bool:
    value = found[1]
    if value.startswith(_NOT_SECRET) or _speaks_of_secrets(value) or not is_secret(value) or _is_path(value):
        return False
    name, label = _label(found)
    if not _HARMLESS.isdisjoint(label) or label[-2:] == ["client", "token"]:
        return False
    if value.startswith(b"0x") and len(value) == 42:  # A token's address on a blockchain.
        return False
    if not name.lower().endswith(b"key") or not _SECRET_KEYS.isdisjoint(label[-2:]):
        return True
    # In a query, an environment variable or a sentence, a key is a credential whatever its name.
    before = found.string[max(0, found.start() - 1) : found.start()]
    return before in (b"?", b"&") or name.endswith(b"_KEY") or not before.isascii() or b" is " in found[0]


def _speaks_of_secrets(value: bytes) -> bool:
    """Whether the value is the name of a secret or of its type, such as `Ed25519PrivateKey`."""
    return len(value) < 64 and any(map(value.__contains__, _NAMES_OF_SECRETS))


def _is_path(value: bytes) -> bool:
    parts = value.replace(b".", b"/").split(b"/")
    return len(parts) > 1 and sum(len(part) > 3 and not is_random(part) for part in parts) * 2 > len(parts)


def _is_password(value: bytes) -> bool:
    """Whether a value where a password belongs is one, rather than a reference or a stand-in."""
    if is_filler(value) or any(map(value.__contains__, _TEMPLATES)):
        return False
    if value[0] in b"$%{<[(*/~\\@." and (value.isupper() or len(value) < 10 or not is_random(value)):
        return False
    if value.isdigit():
        return len(set(value)) > 3 and value not in b"01234567890"
    found = words(value)
    if not _STAND_INS.isdisjoint(found):
        return False
    # Common words make a stand-in, unless they were dressed up to pass a site's rules.
    return not _COMMON.issuperset(found) or (len(value) > 11 and bool(value.translate(None, _NAME)))


def _is_labelled_password(found: Found) -> bool:
    data, (start, end), value = found.string, found.span(1), found[1]
    link = data[found.start() : start]
    assigned = b"=" in link or b":" in link or not link.isascii()
    # A value in quotes, in an environment file or in Chinese prose cannot be a variable.
    literal = assigned and (link.endswith((b'"', b"'", b"`")) or link.isupper() or not link.isascii())
    if value.isdigit():
        plausible = literal
    elif len(value.translate(None, DIGITS)) < len(value):
        plausible = (assigned or b" is " in link or len(value) >= 8) and not _is_path(value)
    else:
        plausible = _is_passphrase(value) if literal else len(value) >= 12 and is_random(value)
    if not plausible or not _is_password(value) or _is_code(value, data[end : end + 1], link):
        return False
    name, label = _label(found)
    if name.lower().endswith(b"pass") and (label[-1] != "pass" or not assigned or _in_prose(found)):
        return False
    if b"secret" in link.lower() and _speaks_of_secrets(value):
        return False
    return _HARMLESS.isdisjoint(label)


def _in_prose(found: Found) -> bool:
    """Whether the label follows a word, as in "the tests pass"."""
    before = found.string[max(0, found.start() - 2) : found.start()]
    return before[:1].isalpha() and before[1:] == b" "


def _is_passphrase(value: bytes) -> bool:
    """Without a digit, a password is generated, or is a long string of words that do not speak of logins."""
    if len(value) >= 10 and is_random(value):
        return True
    return (
        len(value) >= 16
        and value.islower()
        and value.replace(b"-", b"").isalpha()
        and _COMMON.isdisjoint(words(value))
    )


def _is_code(value: bytes, after: bytes, link: bytes) -> bool:
    """Whether an unquoted value is an expression or a variable's name."""
    if link.endswith((b'"', b"'", b"`")):
        return False
    if after in (b"(", b"["):
        return True
    if is_random(value.translate(None, DIGITS)):
        return False
    if len(value.translate(None, b".,;()[]{}<>|")) < len(value):
        return True
    return (b"_" in value and not link.isupper()) or (after in (b",", b")") and b"=" in link)


def _in_place(found: Found) -> bool:
    return _is_password(found[1])


def _in_url(found: Found) -> bool:
    user, password = found[0][3:].partition(b":")[0], found[1]
    host = found.string[found.end() : found.end() + 64].partition(b"/")[0].partition(b":")[0]
    if password == user or (
        not is_random(password) and (b"example" in host or host in (b"host", b"hostname"))
    ):
        return False
    return _is_password(password) and not (password.isdigit() and len(password) < 6)


def _generated(found: Found) -> bool:
    return is_secret(found[1])


def _encodes_login(found: Found) -> bool:
    user, _, password = decoded(found[1]).partition(b":")
    text = user + password
    readable = text.isascii() and text.decode().isprintable()
    return (
        readable and len(password) > 3 and password not in (user, b"open sesame") and _is_password(password)
    )


_TOKEN = r"[\w+/~-][\w+/~.-]{14,4000}[\w+/~-]={0,2}"
_ARGUMENT = r"""["']?([^\s"'`]{6,200})"""

RULES = [
    Rule(
        "url-password", "credential", ["://"],
        r"""://[^\s/:@"'<>]{0,128}+:([^\s/"'<>`]{4,200})@(?=[\w\[$<{])""",
        "postgres://app:<a16>@db.acme.io/shop", _in_url,
    ),
    Rule(
        "url-token", "credential", ["://"], r"://([\w-]{32,200}+)(?::x-oauth-basic|:)?@(?!\S{0,40}sentry)",
        "https://<h40>@git.acme.io/shop.git", _generated,
    ),
    Rule(
        "basic-auth", "credential", ["Basic ", "basic ", '"auth"', "_auth", "auth:"],
        r"""(?:[Bb]asic |"auth": ?"|_auth ?= ?"?|auth: "?)([A-Za-z0-9+/]{10,2000}={0,2})""",
        "Authorization: Basic YXBw<>OnE3V3o0a1J0OXg=", _encodes_login,
    ),
    Rule(
        "auth-header", "credential", ["Bearer ", "bearer ", "BEARER ", "uthorization"],
        rf"""(?:(?i:bearer)|uthorization\\?["']?[:=,] ?\\?["']?(?:(?!Basic)\w{{3,10}})?) ?(?!eyJ)({_TOKEN})""",
        "Authorization: Bearer <a40>", _generated,
    ),
    Rule(
        "session-cookie", "credential", ["Cookie:", "cookie:"],
        r"[Cc]ookie:[^\n]{0,400}?(?i:sess|sid|auth)[\w.-]{0,20}=([\w%+/.-]{20,})",
        "Cookie: theme=dark; sessionid=<n32>", _generated,
    ),
    Rule(
        "command-password", "credential", ["curl ", "mysql", "sshpass ", "redis-cli ", "docker login ", "IDENTIFIED BY "],
        r"""(?:curl (?:[^\n]{0,300}? )?(?:-u ?|--user[ =])["']?[^\s:]{0,100}:|mysql\w{0,5} (?:[^\n]{0,200}? )?-p"""
        r"|sshpass -p ?|redis-cli (?:[^\n]{0,200}? )?-a |docker login (?:[^\n]{0,200}? )?-p |IDENTIFIED BY (?=['\"]))"
        + _ARGUMENT,
        "mysql -u app -p<a14> shop", _in_place,
    ),
    Rule(
        "labelled-password", "credential", [*_cases("pass pwd secret"), "密码", "口令", "密碼"],
        rf"(?:(?i:pass(?:word|wd|phrase|code)?|pwd|secret(?:_?key)?)|密码|口令|密碼){_LINK}(?:b?{_QUOTE})?"
        r"((?<=[\"'`])[!#-&(-\[\]-_a-~]{6,128}+(?=[\"'`\\])"
        r"|(?<=[A-Z]=|: )[!#-&(-\[\]-_a-~]{6,128}+(?<![.,;])(?=\r?\n|\Z)"
        r"|(?<![\"'`])(?:(?!&\w+=)[!#-&*+\--:=?-Z^_a-z~]){6,128}(?<![.:?])(?![\w!@#$%^*]))",
        "DB_PASSWORD=<a6>!<a6>7", _is_labelled_password,
    ),
    Rule(
        "labelled-secret", "credential", [*_cases("key token secret credential"), "_PAT", "_AUTH", "密钥", "秘钥", "令牌", "凭证", "金鑰"],
        rf"(?:(?i:key|token|secret|credentials?)|_PAT|_AUTH|密钥|秘钥|令牌|凭证|金鑰){_LINK}(?:b?{_QUOTE})?({_TOKEN})(?![\w(\[])",
        'api_key = "<a32>"', _is_labelled_secret,
    ),
]  # fmt: skip
