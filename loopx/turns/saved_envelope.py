"""Reading a file that holds a turn envelope."""

import json
import os
import sys
from typing import Any

from loopx.errors import Refused
from loopx.importers.files import place, unique_keys
from loopx.store.yamltext import BadText

LARGEST_FILE = 1 << 20


def read(path: str) -> dict[str, Any]:
    """An envelope, or a plan or host request with one as `turn_envelope`. The path `-` is stdin."""
    try:
        return _parse(_read_bytes(path))
    except BadText as error:
        hint = "Save one with `loopx turn plan --format json > FILE`."
        raise Refused("envelope_unreadable", f"{place(path, error.line)}: {error}.", hint) from None


def _read_bytes(path: str) -> bytes:
    if path == "-":
        return sys.stdin.buffer.read(LARGEST_FILE + 1)
    if os.path.isdir(path) or not os.path.exists(path):
        raise Refused("no_such_file", f"{path} is not a file.", "Check the path and try again.")
    with open(path, "rb") as file:
        return file.read(LARGEST_FILE + 1)


def _parse(data: bytes) -> dict[str, Any]:
    if not data.strip():
        raise BadText("it is empty")
    if len(data) > LARGEST_FILE:
        raise BadText("larger than the limit of 1 MB")
    try:
        # With a key given twice, another reader might go by the value that the signature does not cover.
        saved = json.loads(data, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise BadText(f"invalid JSON: {error.msg.removesuffix(' at')}", error.lineno) from None
    except UnicodeError:
        raise BadText("its encoding is mixed or damaged; save it as UTF-8") from None
    except RecursionError:
        raise BadText("invalid JSON: nested too deep") from None
    except ValueError as error:
        raise BadText(f"invalid JSON: {error}") from None
    if not isinstance(saved, dict):
        raise BadText("expected a JSON object")
    if not isinstance(saved.get("turn_envelope", saved), dict):
        raise BadText("turn_envelope is not an object")
    return saved
