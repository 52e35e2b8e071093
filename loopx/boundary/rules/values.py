"""Telling a real secret from a word, an identifier or a placeholder."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.rules import Found


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


DIGITS = b"0123456789"
LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
ALNUM = LETTERS + DIGITS
NAME = ALNUM + b"_-."
TOKEN = r"[\w+/~-][\w+/~.-]{14,4000}[\w+/~-]={0,2}"

# For each of a to z, the letters that commonly come next. They cover 97% of the pairs in English identifiers.
_FOLLOWERS = (
    b"bcdfgiklmnprstuvy aeijlorsuy acehiklorstuy adeilorsu abcdefgilmnopqrstvwxy aefilortuy aeghilnorsu "
    b"aeiortu abcdefglmnoprstvxz aeos aeis adeilostuvy abeimopsu acdefgiklnostuv abcdfgiklmnoprstuvw "
    b"aehiloprstuy u acdefgiklmnoprstuvy acehiklopstuy acdehilmoprstuy abcdefgilmnprst aeio aehinors ceipt "
    b"inpst ae"
).split()
_FILLER = (
    b"example placeholder redacted changeme change_me change-me your_ your- _here -here dummy xxxxxx "
    b"00000000000000 12345678 abcdefgh abcdef123 deadbeef notareal not-a-real ..."
).split()
# Parts of keys that manuals and emulators publish without the word "example": Stripe, GitHub, Azure.
_FILLER += b"t1zdp7dc 2hlwgh4olfq2 7712c838347ae178b4a eby8vdm02xnocqfl c2y6ydjf5/r+ob0n".split()

# A password made of these alone, with any digits, is a stand-in.
_COMMON = word_set("""
    a an the my your our some any no not is and or of to me new old other wrong bad invalid valid good
    default real top super very strong secure long random plain text string str value here pass passwd
    password passphrase pwd pw word secret secrets token key api auth o oauth basic x user username name
    login admin root guest db database test testing dev demo local foo bar baz abc xyz qwerty asdf
    change postgres mysql redis minio minioadmin rabbitmq mongo tiger proxy none null true false
    required optional sha md utf base p ssw rd
""")
_STAND_INS = word_set("""
    your fake dummy sample mock test example changeme placeholder hidden masked todo insert must enter
""")
_TEMPLATES = b"${ {{ #{ $( %( *** ://".split()
_ENCRYPTED = (b"ENC[", b"ENC(", b"{cipher}")  # by SOPS, Jasypt and Spring, so that it can be committed


def is_filler(value: bytes) -> bool:
    """Whether someone typed the value to stand in for a secret."""
    low = value[:512].lower()
    return any(map(low.__contains__, _FILLER))


def is_random(value: bytes, share: float = 0.36) -> bool:
    """Whether the value reads as generated: `share` of its pairs of characters are odd ones for English.

    Entropy cannot tell, since long identifiers have plenty.
    """
    value = value[:96]
    pairs = odd = 0
    for first, second in zip(value, value[1:], strict=False):  # noqa: RUF007
        if first in ALNUM and second in ALNUM:
            pairs += 1
            # Lower-case letters start at 97, and `| 32` puts a letter in lower case.
            if first in DIGITS or second in DIGITS or second < 97 <= first:
                odd += 1
            else:
                odd += second | 32 not in _FOLLOWERS[(first | 32) - 97]
    return odd >= share * pairs > 0 and len(set(value)) >= min(6, len(value) // 2)


def is_mixed(value: bytes) -> bool:
    """Whether the value has letters in both cases."""
    return value not in (value.lower(), value.upper())


def is_secret(value: bytes) -> bool:
    return not is_filler(value) and is_random(value)


def holds_secret(found: Found) -> bool:
    return is_secret(found[1])


def is_password(value: bytes) -> bool:
    """Whether a value where a password belongs is one, rather than a reference or a stand-in."""
    if (
        is_filler(value)
        or value.startswith(_ENCRYPTED)
        or any(map(value.__contains__, _TEMPLATES))
        or (value.startswith(b"/") and b"/" in value[1:])
    ):
        return False
    # These characters start a variable, a placeholder or a path.
    if value[0] in b"$%{<[(*/~\\@." and (value.isupper() or len(value) < 10 or not is_random(value)):
        return False
    if value.isdigit():
        return len(set(value)) > 3 and value not in b"01234567890"
    found = words(value.replace(b"password", b" password ").replace(b"secret", b" secret "))
    spelt_as_variable = b"_" in value and value.isupper() and not value.translate(None, NAME)
    if spelt_as_variable and not (is_random(value, 0.55) and len(value) >= 12 and _COMMON.isdisjoint(found)):
        return False
    if not _STAND_INS.isdisjoint(found):
        return False
    # Common words make a stand-in, unless they were dressed up to pass a site's rules.
    if not _COMMON.issuperset(found):
        return True
    has_symbol = bool(value.translate(None, NAME))
    ends_in_year = value[-4:].isdigit() and value[-4:-2] in (b"19", b"20")
    return (len(value) > 9 and has_symbol) or (value[:1].isupper() and ends_in_year)


def is_passphrase(value: bytes) -> bool:
    """Whether a value with no digit is a password: generated, or many joined words, none about logins."""
    if len(value) >= 10 and is_random(value):
        return True
    return (
        len(value) >= 16
        and value.islower()
        and value.replace(b"-", b"").isalpha()
        and _COMMON.isdisjoint(words(value))
    )


def is_sealed(data: bytes, start: int) -> bool:
    """Whether the value at `start` is the ciphertext of a Kubernetes SealedSecret.

    That is base64 for the size of an RSA block in two bytes, the block, and at least a 16-byte tag.
    """
    if not data.startswith((b"Ag", b"AQ", b"AY"), start):
        return False
    text = data[start : start + 720]
    encoded = text[: len(text) - len(text.lstrip(ALNUM + b"+/"))]
    sealed = decoded(encoded)
    block_size = int.from_bytes(sealed[:2], "big")
    return block_size in (256, 384, 512) and len(sealed) >= 2 + block_size + 16


def is_jwt(value: bytes) -> bool:
    """Whether the value is a JWT, or only the header of one, as manuals show it."""
    return value.startswith(b"eyJhbGciOi") or (value.startswith(b"eyJ") and b"." in value)


def words(name: bytes) -> list[str]:
    """The words of an identifier in any style, in lower case."""
    return [word.decode().lower() for word in re.findall(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def run_before(data: bytes, at: int, alphabet: bytes, most: int = 64) -> bytes:
    """The bytes of the alphabet that end at `at`."""
    before = data[max(0, at - most) : at]
    return before[len(before.rstrip(alphabet)) :]


def decoded(value: bytes) -> bytes:
    """What base64 text stands for, or nothing if it is not base64."""
    from binascii import Error, a2b_base64

    try:
        return a2b_base64(value[:4096].replace(b"-", b"+").replace(b"_", b"/") + b"==")
    except Error:
        return b""
