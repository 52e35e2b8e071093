"""Tells a password of several words from a sentence about a password."""

from __future__ import annotations

from loopx.boundary.rules.values import NAME, is_filler, run_before, word_set, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found

# A sentence can hardly do without these, and a generated passphrase has none.
_GRAMMAR = word_set("""
    a an the this that these those my our its their his her it you we they i me is are was were be been being
    has have had do does did not no and or but if then than as at by for from in into of on to with without
    when where which who what how why while until unless because after before via per can cannot could may
    might must shall should will would any all each every some same only also too very just still never always
    now here there
    de la le les el los las un una une du des der die das und ist ein nicht muss por para con que non est
""")
# With one of these, the words describe a password, a form or a type.
_LOGIN_WORDS = word_set("""
    password passwords passphrase passwd pass secret secrets key token credential credentials login user users
    username account auth authentication authenticate admin database server proxy client connection email
    enter type your please use used uses using set see ask provide specify required optional default none null
    true false str string bytes text value field input prompt variable environment env file config option
    invalid incorrect wrong missing empty blank weak strong valid match matches minimum maximum length least
    characters chars letters digits hash hashed encrypted encrypt decrypt plain plaintext stored generated
    random reset change new old current confirm test example sample dummy fake placeholder redacted hidden
    await return returns lambda else unique nullable error errors fails add fix remove support check
""")
# Straight before "password", these make it the name of a feature, a message or a parameter.
_FEATURES = word_set("""
    reset forgot forgotten change confirm invalid incorrect wrong missing empty weak enter show hide lost
    param arg type var ivar
""")
_SHORTEST = 14


def length(found: Found) -> int:
    """How many bytes at the start of the match's words are a passphrase: 0 if they are prose."""
    phrase = found[1]
    data, start = found.string, found.start()
    link = data[start : found.start(1)]
    label = words(run_before(data, start + 1, NAME + b" "))
    if not _FEATURES.isdisjoint(label[-3:]) or is_filler(phrase):
        return 0
    parts = phrase.decode().split(" ")
    quote = link[-1:]
    is_quoted = quote in b"\"'`" and data.startswith(quote, found.end())
    # A literal that is assigned is the password, even if it is a sentence.
    if is_quoted and (b"=" in link or link.isupper()):
        content = [part for part in parts if part.lower() not in _GRAMMAR]
        if len(content) >= 2 and not _speaks_of_logins(parts) and len(phrase) >= _SHORTEST:
            return len(phrase)
        return 0
    leading = _before_grammar(parts)
    if len(leading) < 3 or _speaks_of_logins(leading) or leading[0].endswith(("ed", "ly")):
        return 0
    passphrase = " ".join(leading)
    ends_line = data[found.end() : found.end() + 1] in b"\r\n"
    stands_alone = leading == parts and (is_quoted or ends_line) and b" is " not in link
    if len(leading) == 3 and not (stands_alone and passphrase.islower()):
        return 0
    # A capital on the first word alone starts a sentence.
    is_sentence = leading[0].istitle() and leading[1].islower()
    if is_sentence or len(passphrase) < _SHORTEST:
        return 0
    return len(passphrase)


def _before_grammar(parts: list[str]) -> list[str]:
    for index, part in enumerate(parts):
        if part.lower() in _GRAMMAR:
            return parts[:index]
    return parts


def _speaks_of_logins(parts: list[str]) -> bool:
    return any(part.lower() in _LOGIN_WORDS for part in parts)
