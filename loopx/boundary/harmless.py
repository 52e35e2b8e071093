"""Findings that are harmless in the file that holds them, although the rules would stop them elsewhere."""

from __future__ import annotations

import os
import re

from loopx.boundary.rules.values import is_secret, word_set

TYPE_CHECKING = False
if TYPE_CHECKING:
    from loopx.boundary.engine import Match

_DOC_OR_TEST = re.compile(
    r"(?:^|/)(?:docs?|documentation|examples?|samples?|tests?|testing|__tests__|specs?|testdata|fixtures)/"
    r"|(?:^|/)(?:README[^/]*|test_[^/]+|tests\.py|conftest\.py)$"
    r"|[._](?:test|spec)\.\w+$|Tests?\.\w+$|\.(?:md|mdx|rst|adoc)$"
)
_SOURCE_ENDINGS = (
    ".py", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".go", ".rs", ".rb", ".java", ".kt", ".cs", ".swift",
    ".php", ".c", ".cc", ".cpp", ".sh",
)  # fmt: skip
# The first subnets of each private range, which routers ship with, and addresses typed as a pattern.
_TEXTBOOK_ADDRESS = re.compile(
    rb"(?:192\.168\.[012]|10\.0\.[01]|10\.1\.1|10\.10\.10|172\.16\.[01])\.\d+"
    rb"|10\.1\.2\.3|10\.11\.12\.13|10\.20\.30\.40|192\.168\.(?:10|100)\.(?:1|10|100)|\[f[cd]00::\d\]"
)
_STOCK_NAMES = word_set("""
    alice bob carol charlie dave eve mallory john jane joe jdoe johndoe janedoe john.doe jane.doe john_doe
    jane_doe john-doe jane-doe
""") | {"john doe", "jane doe"}
_ID = rb"""(?:\b|_|(?<=[a-z])(?=[IU]))(?:id|Id|uuid|Uuid)\\*["']: ?\\*["']([\w-]+)"""
_CLOCK_READING = rb"""T[\d:]{8}\.(?!000)\d{3}|imestamp\\*["']: ?\d{10}(?!000)\d{3}"""
_LONG_TEXT = rb"""[^"'\n]{100}"""
_MOST_HAND_WRITTEN = 8000  # bytes in one run of records
_NEARBY = 2000


def is_harmless(match: Match, path: str, data: bytes) -> bool:
    """Whether the match is a stock example in a doc or a test, or the name of an encrypted file."""
    if match.category == "private_file":
        return match.rule in ("login-file", "env-file") and _is_encrypted(data)
    if not _DOC_OR_TEST.search(path):
        return False
    # Without its zero bytes, ASCII in a UTF-16 file reads as it does in any other.
    value = data[match.start : match.end].replace(b"\0", b"")
    if match.category == "private_host":
        return _TEXTBOOK_ADDRESS.fullmatch(value) is not None
    if match.category == "local_path":
        return _is_stock_home(value)
    if match.category == "transcript" and not match.rule.endswith("-screen"):
        nearby = data[max(0, match.start - _NEARBY) : match.end + _NEARBY]
        return _is_hand_written(value, nearby, path)
    return False


def _is_encrypted(data: bytes) -> bool:
    """Whether SOPS, Ansible Vault or kubeseal wrote the file, for it to be committed."""
    if data.startswith(b"$ANSIBLE_VAULT;") or re.search(rb"""mac["']? ?[:=] ?["']?ENC\[AES256_GCM""", data):
        return True
    kinds = re.findall(rb"""kind"?: *["']?(\w*Secret)\b""", data)
    return set(kinds) == {b"SealedSecret"}


def _is_stock_home(home: bytes) -> bool:
    name = re.split(r"(?:home|users)(?:[/\\-]|%2f|%5c)+", home.decode(errors="replace").lower())[-1]
    # Some people really are called Alice.
    own_name = os.path.basename(os.path.expanduser("~")).lower()
    return name in _STOCK_NAMES and name != own_name


def _is_hand_written(records: bytes, nearby: bytes, path: str) -> bool:
    """Whether someone typed these log records. A running agent stamps them with generated ids and times."""
    if len(records) > _MOST_HAND_WRITTEN or re.search(_CLOCK_READING, records):
        return False
    own_ids = re.findall(_ID, records)
    if any(map(_is_generated, own_ids)):
        return False
    if any(map(_is_made_up, own_ids)):
        return True
    # Some records have no id, so they are judged by their neighbours and by how little they say.
    if not path.endswith(_SOURCE_ENDINGS) or re.search(_LONG_TEXT, records):
        return False
    return not any(map(_is_generated, re.findall(_ID, nearby)))


def _is_generated(identifier: bytes) -> bool:
    last_part = identifier.rpartition(b"_")[2]
    return len(last_part) >= 8 and is_secret(last_part)


def _is_made_up(identifier: bytes) -> bool:
    """Whether no agent would give a record this id. Codex really does number its items."""
    return not _is_generated(identifier) and not re.fullmatch(rb"item_\d+|\d+", identifier)
