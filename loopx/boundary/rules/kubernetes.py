"""Finds the values of a Kubernetes Secret, which are in base64 and so hidden from every other rule."""

from __future__ import annotations

import re
from binascii import Error, a2b_base64

from loopx.boundary.rules.labels import ABOUT_A_SECRET, NOT_PRIVATE
from loopx.boundary.rules.values import NAME, is_mixed, is_secret, words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_QUOTE = r"""(?:\\{0,3}["'])?"""
# The `data` mapping: in braces, or as the lines that are indented further than its key.
_DATA = re.compile(
    (
        rf"(?<!\w)data{_QUOTE}: ?\{{[^{{}}]*+"
        r"|^(?P<indent>[ \t>]{0,80}+)(?:- )?data:[^\n{]{0,200}+\n"
        r"(?>(?:(?:(?P=indent)[ \t#][^\n]*+|\r?)(?:\n|\Z))*)"
    ).encode(),
    re.MULTILINE,
)
# `base64` wraps its output, so a value in a block scalar can run over several lines.
_ENTRY = re.compile(
    (
        rf"(?<![\w.-])(?P<key>[\w.-]{{1,253}}+){_QUOTE}:[ \t]{{0,80}}+(?:!!binary )?"
        rf"(?:[|>][+-]?)?\s{{0,80}}+{_QUOTE}"
        r"(?P<value>[A-Za-z0-9+/]{8,}+"
        r"(?>(?:\r?\n[ \t]{1,80}+[A-Za-z0-9+/]++(?=={0,2}[\"']?\r?$))*)={0,2}+)"
        r"(?![\w:.\[-])"
    ).encode(),
    re.MULTILINE,
)
_NOT_SECRET_KEYS = ABOUT_A_SECRET | NOT_PRIVATE | {"user", "username", "host", "crt", "cert", "ca", "bucket"}


def entries(data: bytes, start: int, end: int) -> Iterator[tuple[bytes, bytes, tuple[int, int]]]:
    """The key, the decoded value and the span of the encoded value, for each entry of a manifest."""
    for mapping in _DATA.finditer(data, start, end):
        for entry in _ENTRY.finditer(data, mapping.start(), mapping.end()):
            try:
                value = a2b_base64(entry["value"] + b"==")
            except Error:
                continue
            # `echo` without -n leaves a newline in the value.
            yield entry["key"], value.rstrip(b"\r\n"), entry.span("value")


def is_generated(key: bytes, value: bytes, encoded: bytes) -> bool:
    """Whether the value is a random string or random bytes. In a Secret, that needs no further label."""
    if len(value) < 16 or not _NOT_SECRET_KEYS.isdisjoint(words(key)):
        return False
    try:
        value.decode()
    except UnicodeDecodeError:
        return is_mixed(encoded) and is_secret(encoded)
    return not value.translate(None, NAME + b"+/=") and is_secret(value)
