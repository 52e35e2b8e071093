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
    "grant action sequence update devstore gpg pgp kms partition primary sort hash hashed encrypted host ssh"
)
# After a label, these make it the name of something about the secret.
_ABOUT = _set(
    "id ids name file path dir url uri arn ref hash sha digest fingerprint prefix type header address oid"
)
# A password made of these alone, with any digits, is a stand-in.
_COMMON = _set(
    "a an the my your our some any no not is and or of to me new old other wrong bad invalid valid good "
    "default real top super very strong secure long random plain text string str value here pass passwd password "
    "passphrase pwd pw word secret secrets token key api auth o oauth basic x user username name login admin root "
    "guest db database test testing dev demo local foo bar baz abc xyz qwerty asdf change postgres mysql redis "
    "minio minioadmin rabbitmq mongo tiger proxy none null true false required optional sha md utf base p ssw rd"
)
_STAND_INS = _set(
    "your fake dummy sample mock test example changeme placeholder hidden masked todo insert enter"
)

_NAMES_OF_SECRETS = b"Key _key _KEY Token token TOKEN ecret ECRET assword ASSWORD".split()
_TEMPLATES = b"${ {{ #{ $( %(  *** ://".split()
# Publishable keys, public keys and digests.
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
)

_QUOTE = r"""(?:\\{0,3}["'`]|“|”|‘|’|「|」)"""
_WORD = r"[\w.-]{1,24}+"
# What may stand between a label and its value.
_LINK = (
    r"(?:(?:_[A-Z]{2,12}){1,2}|_for_\w{1,16}|[_.-]?(?i:base|value|string|str|hex|b64|prod|production|staging|dev|live|old|new|\d{1,2}))?+"
    rf"(?: \({_WORD}\))?(?:{_QUOTE}?[\]*]{{0,2}}(?:: ?&?(?:str|string|String)(?= ?=)| string(?= =))?"
    r"[ \t]{0,24}+(?:=>|:=|:(?: [>|]-?)?\r?\n|[=:|]|- |：|＝|是|为|就是|改为|改成|设置为|设为|如下)(?:：|:|\*\*)?[ \t]{0,24}+"
    rf"|(?: (?:for|of|on|to|in)(?: {_WORD}){{1,3}}?)?(?::|(?: is| was)?(?: is| was| now| set to| to):?) "
    rf"|{_QUOTE}?(?:,? |\s{{1,24}}+)(?:value[=:] ?|--body )|[\"'], ?(?=[\"'])|[(>]|[ \t]{{1,4}}|(?<![ -~]))"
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


def _labels_something_else(found: Found, name: bytes, label: list[str]) -> bool:
    if not _HARMLESS.isdisjoint(label):
        return True
    link = found.string[found.start() : found.start(1)]
    return (b"_" in link and not _ABOUT.isdisjoint(words(link))) or _in_resource_name(found, name)


def _is_labelled_secret(found: Found) -> bool:
    value = found[1]
    if value.startswith(_NOT_SECRET) or _speaks_of_secrets(value) or not value.strip(DIGITS + b".e+-"):
        return False
    name, label = _label(found)
    if _labels_something_else(found, name, label) or label[-2:] == ["client", "token"] or _is_jwt(value):
        return False
    if not is_secret(value) or _is_path(value) or found.string.startswith(b'..."', found.end()):
        return False
    if value.startswith(b"0x") and len(value) == 42:  # A token's address on a blockchain.
        return False
    if not name.lower().endswith(b"key") or not _SECRET_KEYS.isdisjoint(label[-2:]):
        return True
    # In a query, an environment variable or a sentence, a key is a credential whatever its name.
    before = found.string[max(0, found.start() - 1) : found.start()]
    if before in (b"?", b"&") or name.endswith(b"_KEY") or not before.isascii() or b" is " in found[0]:
        return True
    # Elsewhere the value must look like nothing but an API key. A bare `key:` is a field of some record.
    mixed = value.isalnum() and 32 <= len(value) <= 64 and value not in (value.lower(), value.upper())
    spoken = found[0].lower() == b"key " + value and len(value) == 32
    return spoken or (mixed and (label != ["key"] or b":" not in found[0]))


def _is_jwt(value: bytes) -> bool:
    """A JWT is left to the rule that reads its claims."""
    return value.startswith(b"eyJ") and b"." in value


def _in_resource_name(found: Found, name: bytes) -> bool:
    """Whether the label is one segment of a name such as an ARN, or `"AWS::IAM::AccessKey"`."""
    data, start = found.string, found.start()
    at = start - len(run_before(data, start, _NAME))
    link = data[at + len(name) : found.start(1)]
    return data.endswith(b"::" if link.startswith(b'"') else b":", 0, at) and link.rstrip(b' "') in (
        b":",
        b'":',
    )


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
    if b"_" in value and value.isupper() and not value.translate(None, _NAME):  # A variable's name.
        return False
    found = words(value.replace(b"password", b" password ").replace(b"secret", b" secret "))
    if not _STAND_INS.isdisjoint(found):
        return False
    # Common words make a stand-in, unless they were dressed up to pass a site's rules.
    return not _COMMON.issuperset(found) or (len(value) > 9 and bool(value.translate(None, _NAME)))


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
    if b"secret" in link.lower() and (b"(" in link or _speaks_of_secrets(value)):
        return False
    if b"," in link and (_in_prose(found) or b"_" in value):  # The next item of a list.
        return False
    return not _labels_something_else(found, name, label)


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
    if not link.isascii() or is_random(value.translate(None, DIGITS)):
        return False
    if len(value.translate(None, b".,;()[]{}<>|")) < len(value):
        return True
    return (b"_" in value and not link.isupper()) or (after in (b",", b")") and b"=" in link)


def _in_place(found: Found) -> bool:
    return _is_password(found[1])


def _in_url(found: Found) -> bool:
    user, password = found[0][3:].partition(b":")[0], found[1]
    host = found.string[found.end() : found.end() + 64].partition(b"/")[0].partition(b":")[0]
    if password == user or (b"example" in host and password.isalpha() and not is_random(password)):
        return False
    return _is_password(password) and not (len(password) < 6 and password.isalnum())


def _generated(found: Found) -> bool:
    return is_secret(found[1])


def _is_header_token(found: Found) -> bool:
    is_login = b"asic " in found[0] and decoded(found[1]).isascii()
    return not is_login and not _is_jwt(found[1]) and is_secret(found[1])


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
        "dsn-password", "credential", ["@tcp("], r"\w{1,64}:([^\s@]{6,100})@tcp\(", "app:<a14><>@tcp(db:3306)/shop",
        _in_place, _NAME + b":!#%^&*+",
    ),
    Rule(
        "login-pair", "credential", ["auth=(", "auth = (", "BasicAuth("],
        r"""\w{4,9} ?=? ?\(["'][^"']{1,64}["'], ?["']([^\s"']{8,200})["']""", 'auth=("ci", "<a14>")', _in_place,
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
        rf"""(?:(?i:bearer)|(?<![A-Za-z]A)uthorization\\?["']?[:=,] ?\\?["']?(?:\w{{3,10}} )?) ?(?!AWS4-)(?:\d{{1,9}}\|)?({_TOKEN})""",
        "Authorization: Bearer <a40>", _is_header_token,
    ),
    Rule(
        "session-cookie", "credential", ["Cookie:", "cookie:"],
        r"[Cc]ookie:[^\n:]{0,400}?(?i:sess|sid|auth)[\w.-]{0,20}=([\w%+/.-]{20,})",
        "Cookie: theme=dark; sessionid=<n32>", _generated,
    ),
    Rule(
        "command-password", "credential", ["curl ", "mysql", "sshpass ", "redis-cli ", "docker login ", "IDENTIFIED BY "],
        r"""(?:curl (?:[^\n]{0,300}? )?(?:-u ?|--user[ =])["']?[^\s:]{0,100}:|mysql\w{0,5} (?:[^\n]{0,200}? )?-p"""
        r"|sshpass[ ]-p ?|redis-cli (?:[^\n]{0,200}? )?-a |docker login (?:[^\n]{0,200}? )?-p |IDENTIFIED BY (?=['\"]))"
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
        "labelled-secret", "credential", [*_cases("key token secret credential"), "_PAT", "_AUTH", "_SK", "auth:", "密钥", "秘钥", "令牌", "凭证", "金鑰"],
        rf"(?:(?i:key|token|secret|credentials?)|_PAT|_AUTH|_SK|auth|密钥|秘钥|令牌|凭证|金鑰){_LINK}(?:b?{_QUOTE})?({_TOKEN})(?![\w(\[])",
        'api_key = "<a32>"', _is_labelled_secret,
    ),
]  # fmt: skip
