"""Telling a real secret from a word, an identifier or a placeholder."""

from __future__ import annotations

import re

DIGITS = b"0123456789"
LETTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
ALNUM = LETTERS + DIGITS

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


def is_filler(value: bytes) -> bool:
    """Whether someone typed the value to stand in for a secret."""
    low = value[:512].lower()
    return any(map(low.__contains__, _FILLER))


def is_random(value: bytes) -> bool:
    """Whether the value reads as generated. Entropy cannot tell, since long identifiers have plenty."""
    value = value[:96]
    pairs = odd = 0
    for first, second in zip(value, value[1:], strict=False):  # noqa: RUF007
        if first in ALNUM and second in ALNUM:
            pairs += 1
            if first in DIGITS or second in DIGITS or second < 97 <= first:
                odd += 1
            else:
                odd += second | 32 not in _FOLLOWERS[(first | 32) - 97]
    return odd >= 0.36 * pairs > 0 and len(set(value)) >= min(6, len(value) // 2)


def is_secret(value: bytes) -> bool:
    return not is_filler(value) and is_random(value)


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
