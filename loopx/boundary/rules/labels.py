"""Credentials that have no format of their own, and are recognised by a label such as `password:`."""

from __future__ import annotations

from loopx.boundary.rules import Rule
from loopx.boundary.rules.values import (
    DIGITS,
    LETTERS,
    NAME,
    TOKEN,
    is_jwt,
    is_mixed,
    is_passphrase,
    is_password,
    is_random,
    is_sealed,
    is_secret,
    run_before,
    word_set,
    words,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found


# "Key" is mostly a word of dictionaries and databases. It labels a secret only after one of these.
_SECRET_KEYS = word_set(
    "api apikey x access accesskey secret secretkey private privatekey priv auth app appkey client license "
    "licence encryption encrypt signing sign master account subscription service admin hmac aes jwt session "
    "shared preshared consumer application write deploy webhook integration routing "
    # Issuers whose keys have no prefix.
    "ai openai azure llm mistral cohere ark qwen doubao datadog algolia amap maps speech deepl"
)
# With one of these anywhere in its name, a label holds something published, made up or already protected.
NOT_PRIVATE = word_set(
    "public pub publishable anon example sample fake dummy mock devstore hashed encrypted existing"
)
# Straight before "key" or "token", these make it an identifier.
_IDENTIFIERS = word_set("""
    site idempotency cache next page pagination continuation cursor marker sync change lock lease fencing
    claim cancel cancellation request task csrf xsrf grant action sequence update gpg pgp kms partition
    sort hash host ssh
""")
# After a label, these make it the name of something about the secret.
ABOUT_A_SECRET = word_set(
    "id ids name file path dir url uri arn ref hash sha digest fingerprint prefix type header address oid"
)
_NAMES_OF_SECRETS = b"Key _key _KEY Token token TOKEN ecret ECRET assword ASSWORD".split()
# Publishable keys, public keys and digests.
_NOT_SECRET = tuple(b"pk_ pk. phc_ sb_publishable_ AAAAB3Nza AAAAC3Nza MIIBIjAN sha256 sha512".split())

_QUOTE = r"""(?:\\{0,3}["'`]|“|”|‘|’|「|」)"""
_WORD = r"[\w.-]{1,24}+"
_SUFFIX = (
    r"(?:_[A-Z]{2,12}){1,2}|_for_\w{1,16}"
    r"|[_.-]?(?i:base|value|string|str|hex|b64|prod|production|staging|dev|live|old|new|\d{1,2})"
)
_ASSIGNMENT = (
    rf"{_QUOTE}?[\]*]{{0,2}}(?:: ?&?(?:str|string|String)(?= ?=)| string(?= =))?[ \t]{{0,24}}+"
    r"(?:=>|:=|\)? ?(?:\|\||\?\?|or)(?= ?[\"'])|:(?: [>|]-?)?\r?\n|[=:|]|- "
    r"|：|＝|是|为|就是|改为|改成|设置为|设为|如下)"
    r"(?:：|:|\*\*)?[ \t]{0,24}+"
)
_SENTENCE = (
    rf"(?: (?:for|of|on|to|in)(?: {_WORD}){{1,3}}?)?(?::|(?: is| was)?(?: is| was| now| set to| to):?) "
)
_ARGUMENT = (
    rf"{_QUOTE}?,?\s{{0,24}}+(?<![\w-])(?:{_QUOTE}?[Vv]alue{_QUOTE}?[=:] ?|--body )"
    r"|(?:[\"'], ?|\()(?=[\"'])|>|[ \t]{1,4}"
)
# What may stand between a label and its value. After a Chinese label, nothing need.
_LINK = (
    rf"(?:(?>(?:{_SUFFIX})?)(?: \({_WORD}\))?(?:{_ASSIGNMENT}|{_SENTENCE}|{_ARGUMENT})|(?<![ -~]))"
    rf"(?:b?{_QUOTE})?"
)


def _cases(labels: str) -> list[str]:
    """Each label in lower, title and upper case."""
    return [case for label in labels.split() for case in {label, label.title(), label.upper()}]


def _label(found: Found) -> tuple[bytes, list[str]]:
    """The whole name that holds the label, such as `DB_PASSWORD`, and its words.

    In prose, the words include the one before the label.
    """
    data, at = found.string, found.start()
    name = run_before(data, at, NAME)
    word_before = b""
    if not name and data[at - 1 : at] == b" ":
        word_before = run_before(data, at - 1, LETTERS)
    own = data[at : found.start(1)]
    name += own[: len(own) - len(own.lstrip(LETTERS))]
    return name, words(word_before + b" " + name.rpartition(b".")[2])


def _labels_something_else(found: Found, name: bytes, label: list[str]) -> bool:
    """Whether the label names something public, or something about a secret, such as its id."""
    if not NOT_PRIVATE.isdisjoint(label):
        return True
    link = found.string[found.start() : found.start(1)]
    return (b"_" in link and not ABOUT_A_SECRET.isdisjoint(words(link))) or _in_resource_name(found, name)


def _is_labelled_secret(found: Found) -> bool:
    value = found[1]
    if value.startswith(_NOT_SECRET) or _names_a_secret(value) or not value.strip(DIGITS + b".e+-"):
        return False
    name, label = _label(found)
    if _labels_something_else(found, name, label) or is_jwt(value):
        return False
    if label[-2:] == ["client", "token"] or (label[-1:] != ["secret"] and _IDENTIFIERS & set(label[-2:])):
        return False
    if not is_secret(value) or _is_path(value) or found.string.startswith(b'..."', found.end()):
        return False
    if is_sealed(found.string, found.start(1)):
        return False
    if value.startswith(b"0x") and len(value) == 42:  # A token's address on a blockchain.
        return False
    if found[0].startswith((b"SK", b"_sk")) and not name.endswith(b"_SK"):
        return is_mixed(value)  # Databases call their sort keys and surrogate keys this too.
    if not name.lower().endswith(b"key") or not _SECRET_KEYS.isdisjoint(label[-2:]):
        return True
    # In a query, an environment variable or a sentence, a key is a credential whatever its name.
    before = found.string[max(0, found.start() - 1) : found.start()]
    in_chinese = not before.isascii() and not found[0].startswith(b"key: ")
    if before in (b"?", b"&") or name.endswith(b"_KEY") or in_chinese or b" is " in found[0]:
        return True
    # Elsewhere the value must look like nothing but an API key. A bare `key:` is a field of some record.
    mixed = value.isalnum() and 32 <= len(value) <= 64 and is_mixed(value)
    spoken = found[0].lower() == b"key " + value and len(value) == 32
    return spoken or (mixed and (label != ["key"] or b":" not in found[0]))


def _in_resource_name(found: Found, name: bytes) -> bool:
    """Whether the label is one segment of a name such as an ARN, or `"AWS::IAM::AccessKey"`."""
    data, start = found.string, found.start()
    at = start - len(run_before(data, start, NAME))
    link = data[at + len(name) : found.start(1)]
    separator = b":"
    if link.startswith(b'"'):
        separator = b"::"
    return data.endswith(separator, 0, at) and link.strip(b' "') == b":"


def _names_a_secret(value: bytes) -> bool:
    """Whether the value is the name of a secret or of its type, such as `Ed25519PrivateKey`."""
    return len(value) < 64 and any(map(value.__contains__, _NAMES_OF_SECRETS))


def _is_path(value: bytes) -> bool:
    parts = value.replace(b".", b"/").split(b"/")
    named = sum(len(part) > 3 and not is_random(part) for part in parts)
    return len(parts) > 1 and (named * 2 > len(parts) or (named > 2 and value.islower()))


def _is_labelled_password(found: Found) -> bool:
    data, (start, end), value = found.string, found.span(1), found[1]
    link = data[found.start() : start]
    assigned = any(sign in link for sign in (b"=", b":", b"||", b"??")) or not link.isascii()
    # A value in quotes, in an environment file or in Chinese prose cannot be a variable.
    literal = assigned and (link.endswith((b'"', b"'", b"`")) or link.isupper() or not link.isascii())
    if value.isdigit():
        plausible = literal
    elif len(value.translate(None, DIGITS)) < len(value):  # It has a digit.
        plausible = (assigned or b" is " in link or len(value) >= 8) and not _is_path(value)
    elif literal:
        plausible = is_passphrase(value)
    else:
        plausible = len(value) >= 12 and is_random(value)
    if not plausible or not is_password(value) or _is_code(value, data[end : end + 1], link):
        return False
    if is_sealed(data, start):
        return False
    if link.endswith(b" ") and not assigned and _is_adjective(value):
        return False
    name, label = _label(found)
    may_be_a_word = name.lower().endswith(b"pass") and not (name.endswith(b"_PASS") and b"," in link)
    if may_be_a_word and (label[-1] != "pass" or not assigned or _in_prose(found)):
        return False
    # As in `kubectl get secret db-login-2`, where the value is a secret's name.
    named = not assigned and b"-" in value and value.islower() and not is_random(value)
    if b"secret" in link.lower() and (b"(" in link or named or _names_a_secret(value)):
        return False
    if b"," in link and (_in_prose(found) or _is_name(value)):  # The next item of a list.
        return False
    return not _labels_something_else(found, name, label)


def _passphrase_span(found: Found) -> tuple[int, int]:
    from loopx.boundary.rules import passphrases

    return found.start(1), found.start(1) + passphrases.length(found)


def _is_labelled_passphrase(found: Found) -> bool:
    start, end = _passphrase_span(found)
    return start < end and NOT_PRIVATE.isdisjoint(_label(found)[1])


def _is_adjective(value: bytes) -> bool:
    """Whether the value describes the secret, as "base64-encoded" and "256-bit" do."""
    _, hyphen, last = value.rpartition(b"-")
    return bool(hyphen) and last.isalpha() and last.endswith((b"ed", b"bit", b"byte", b"digit", b"character"))


def _in_prose(found: Found) -> bool:
    """Whether the label follows a word, as in "the tests pass"."""
    before = found.string[max(0, found.start() - 2) : found.start()]
    return before[:1].isalpha() and before[1:] == b" "


def _is_code(value: bytes, after: bytes, link: bytes) -> bool:
    """Whether an unquoted value is an expression or a variable's name."""
    if link.endswith((b'"', b"'", b"`")):
        return False
    if after in (b"(", b"["):
        return True
    if not link.isascii() or is_random(value.translate(None, DIGITS)):
        return False
    has_punctuation = len(value.translate(None, b".,;()[]{}<>|")) < len(value)
    if has_punctuation:
        return True
    return (_is_name(value) and not link.isupper()) or (after in (b",", b")") and b"=" in link)


def _is_name(value: bytes) -> bool:
    """Whether the value is a snake_case name. A generated password may have underscores, but mixes cases."""
    return b"_" in value and not (is_mixed(value) and is_random(value))


RULES = [
    Rule(
        "labelled-password", "credential", [*_cases("pass pwd secret"), "密码", "口令", "密碼"],
        rf"(?:(?i:pass(?:word|wd|phrase|code)?|pwd|secret(?:_?key)?)|密码|口令|密碼){_LINK}"
        r"((?<=[\"'`])[!#-&(-\[\]-_a-~]{6,128}+(?=[\"'`\\])"
        r"|(?<=[A-Z]=|: )[!#-&(-\[\]-_a-~]{6,128}+(?<![.,;])(?=\r?\n|\Z)"
        r"|(?<![\"'`])(?:(?!&\w+=)[!#-&*+\--:=?-Z^_a-z~]){6,128}(?<![.:?])(?![\w!@#$%^*]))",
        "DB_PASSWORD=<a6>!<a6>7", _is_labelled_password,
    ),
    Rule(
        "labelled-secret", "credential",
        [*_cases("key token secret credential"), "_PAT", "_AUTH", "SK", "_sk", "auth:",
         "密钥", "秘钥", "令牌", "凭证", "金鑰"],
        rf"(?:(?i:key|token|secret|credentials?)|_PAT|_AUTH|(?<![A-Za-z])SK|_sk|auth|密钥|秘钥|令牌|凭证|金鑰)"
        rf"{_LINK}(?:base64:|hex:)?({TOKEN})(?![\w(\[])",
        'api_key = "<a32>"', _is_labelled_secret,
    ),
    Rule(
        "labelled-passphrase", "credential", _cases("password passphrase passwd"),
        r"(?i:pass(?:word|phrase|wd))[\"'*]{0,2}(?: ?[:=]\*{0,2}| is:?(?= )) {0,8}[\"'`]?"
        r"([A-Za-z]\w{0,20}+(?>(?: \w{1,20}+){2,23}))(?![(\[=_-]|\.\w)",
        "password: <>correct horse battery staple", _is_labelled_passphrase, widen=_passphrase_span,
    ),
]  # fmt: skip
