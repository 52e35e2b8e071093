"""Unpacks compressed files, so that what they hold can be scanned."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from contextlib import suppress
from io import BufferedIOBase, BytesIO
from typing import IO

from loopx.boundary.objects import LARGEST, TooLarge

# The libraries raise RuntimeError for an encrypted member or an unknown compression method.
_UNREADABLE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)
_PIECE = 1 << 12  # Small, because the piece in which a damaged file breaks off is lost.


def unpack(path: str, data: bytes) -> bytes:
    """The content of a gzip, bzip2, xz or zip file. Whatever cannot be unpacked is returned as it is."""
    content = BytesIO()
    try:
        if data.startswith(b"PK"):
            _unzip(path, data, content)
        else:
            _copy(path, _open(data), content)
    except _UNREADABLE:
        content.write(b"\n" + data)
    return content.getvalue()


def _open(data: bytes) -> BufferedIOBase:
    if data.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=BytesIO(data))
    if data.startswith(b"BZh"):
        return bz2.BZ2File(BytesIO(data))
    return lzma.LZMAFile(BytesIO(data))


def _unzip(path: str, data: bytes, content: BytesIO) -> None:
    import zipfile

    try:
        archive = zipfile.ZipFile(BytesIO(data))
    except zipfile.BadZipFile:
        content.write(data)
        return
    with archive:
        for member in archive.infolist():
            content.write(member.filename.encode() + b"\n")
            with suppress(zipfile.BadZipFile, *_UNREADABLE):
                _copy(path, archive.open(member), content)
            content.write(b"\n")


def _copy(path: str, packed: IO[bytes] | BufferedIOBase, content: BytesIO) -> None:
    with packed:
        for piece in iter(lambda: packed.read(_PIECE), b""):
            content.write(piece)
            if content.tell() > LARGEST:
                raise TooLarge(f"{path}, once unpacked,")
