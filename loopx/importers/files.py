"""Reading input files: size limits, decoding, JSON, and errors that name the file and line."""

import hashlib
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from loopx.errors import LoopxError, Refused
from loopx.session import Session
from loopx.store import yamltext
from loopx.store.yamltext import BadText

MAX_BYTES = 256 << 20
MAX_RECORDS = 500_000
MAX_DEPTH = yamltext.MAX_DEPTH
UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
WINDOWS_CODE_PAGES = (
    *(f"cp{number}" for number in range(1250, 1258)),
    "cp874",
    "cp932",
    "cp949",
    "gb18030",
    "big5",
)
FIX = "Nothing was written. Correct the input and try again."
# Between objects: the punctuation of a list, and the byte-order marks that `cat` leaves mid-file.
_GAP = re.compile(r"[\s\ufeff,\[\]]*")
_CONFLICT = ("<<<<<<<", "=======", ">>>>>>>")


class Reader:
    """Reads for one request. `seal` makes the request's idempotency key cover all that was read."""

    def __init__(self, session: Session) -> None:
        if session.confined and not session.sent_files:
            message = "Files are read only from the command line, inside the agent's own sandbox."
            raise Refused("confined", message, "Run this command in a shell.")
        self._session = session
        self._digest = hashlib.sha256()
        self.warnings: list[str] = []

    def text(self, path: str, most: int = MAX_BYTES) -> str:
        """A file, or stdin for `-`. It raises `BadText`, so call it within `located`."""
        content = self._read(path, most + 1)
        self.include(content)
        if len(content) > most:
            raise BadText(f"larger than the limit of {most >> 20} MB")
        return self._decode(path, content).replace("\r\n", "\n").replace("\r", "\n")

    def _read(self, path: str, most: int) -> bytes:
        if self._session.confined:
            return self._session.sent_files[path]
        try:
            if path == "-":
                return sys.stdin.buffer.read(most)
            with open(path, "rb") as file:
                return file.read(most)
        except OSError as error:
            raise BadText(f"cannot be read ({error.strerror})") from None

    def _decode(self, path: str, content: bytes) -> str:
        import chardet

        encodings = (*UNICODE, *WINDOWS_CODE_PAGES)
        detected = chardet.detect(
            content, max_bytes=len(content) + 1, include_encodings=encodings, compat_names=False
        )
        encoding = detected["encoding"]
        if encoding is None:
            raise BadText("not a text file; save a workbook as CSV, and anything else as UTF-8")
        try:
            text = content.decode(encoding)
        except UnicodeError:
            raise BadText("its encoding is mixed or damaged; save it as UTF-8") from None
        if encoding not in UNICODE and not text.isascii():
            self.warnings.append(
                f"{place(path)} is not UTF-8, and was read as {encoding}. If that is wrong, save it as UTF-8."
            )
        return text

    def include(self, content: bytes) -> None:
        """Count `content` among what the idempotency key covers."""
        self._digest.update(content)

    def seal(self) -> None:
        self._session.inputs.append(self._digest.hexdigest())


def place(path: str, line: int | None = None) -> str:
    """Where something is, for a message. Folders are left out: they may be private."""
    name = "stdin"
    if path != "-":
        name = os.path.basename(os.path.abspath(path))
    if line:
        return f"{name}, line {line}"
    return name


@contextmanager
def located(path: str, line: int | None = None) -> Iterator[None]:
    """Put the file and the line in front of whatever goes wrong."""
    try:
        yield
    except BadText as error:
        line = error.line or line
        raise Refused("invalid_input", f"{place(path, line)}: {error}.", FIX, line=line) from None
    except LoopxError as error:
        error.message = f"{place(path, line)}: {error.message}"
        error.details["line"] = line
        raise


def json_objects(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its first line: one a line, indented as `jq` prints them, or in a list.

    A fraction stays text, so `1.10` is not read as `1.1`. So does a number too long to be a count.
    """
    decoder = json.JSONDecoder(
        parse_float=str,
        parse_int=_integer,
        parse_constant=_no_constant,
        object_pairs_hook=unique_keys,
    )
    line = 1
    start = end = 0  # of the last object
    open_lists = 0
    for _ in range(MAX_RECORDS + 1):
        gap = _GAP.match(text, end)
        assert gap
        line += text.count("\n", start, gap.end())
        start = gap.end()
        open_lists += gap[0].count("[") - gap[0].count("]")
        if start == len(text) and open_lists <= 0:
            return
        if not text.startswith("{", start):
            raise _syntax_error(text, start, start, "expected a JSON object")
        try:
            found, end = decoder.raw_decode(text, start)
            if text.count("{", start, end) + text.count("[", start, end) > MAX_DEPTH and _is_too_deep(found):
                raise RecursionError
        except RecursionError:
            raise too_deep(line) from None
        except json.JSONDecodeError as error:
            raise _syntax_error(
                text, start, error.pos, f"invalid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except ValueError as error:
            raise BadText(f"invalid JSON: {error}", line) from None
        yield line, found
    raise too_many()


def _syntax_error(text: str, start: int, at: int, cause: str) -> BadText:
    """The error for bad JSON at `at`. The parser notices an unfinished line only on the next one."""
    if text.startswith(_CONFLICT, at):
        cause = "a merge conflict is unsettled here"
    elif at == len(text):
        cause, at = "invalid JSON: the file ends too soon", len(text.rstrip())
    elif at > start and text.startswith("\n{", at - 1):
        at = len(text[:at].rstrip())
    return BadText(cause, text.count("\n", 0, at) + 1)


def too_many() -> BadText:
    return BadText(f"more than the limit of {MAX_RECORDS:,} records; split it")


def too_deep(line: int) -> BadText:
    return BadText(f"nested deeper than the limit of {MAX_DEPTH}", line)


def _is_too_deep(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return depth >= MAX_DEPTH or any(_is_too_deep(each, depth + 1) for each in value)


def _integer(digits: str) -> int | str:
    if len(digits) < 20:
        return int(digits)
    return digits


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not a value")


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that raises `ValueError` for a key that is given twice."""
    found = dict(pairs)
    if len(found) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {twice[:60]!r} appears twice")
    return found
