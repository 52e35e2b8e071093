"""The part of a pull request's body that LoopX keeps up to date, until a person edits it.

Hidden marks surround it. The first holds a digest of the text, which shows whether that is still ours.
"""

import re

from loopx.model.record import digest

_KEPT = re.compile(
    r"<!-- loopx kept (?P<digest>\w+) -->(?P<text>(?:(?!<!-- loopx kept ).)*?)<!-- loopx end -->", re.DOTALL
)


def marked(text: str) -> str:
    """`text` has to be safe already, so that it is posted as it is."""
    return f"<!-- loopx kept {_digest(text)} -->\n{text}\n<!-- loopx end -->"


def refreshed(body: str, fresh: str) -> str:
    """`body`, with the marked part of `fresh` in place of its own."""
    old, new = _part(body), _part(fresh)
    if old is None or new is None or old["digest"] == new["digest"]:
        return body
    return body[: old.start()] + new[0] + body[old.end() :]


def _part(body: str) -> re.Match[str] | None:
    """The last one, since an agent's summary comes before it and may imitate the marks."""
    parts = list(_KEPT.finditer(body))
    if parts and _digest(parts[-1]["text"]) == parts[-1]["digest"]:
        return parts[-1]
    return None


def _digest(text: str) -> str:
    """A forge's editor may change the line ends."""
    return digest(*text.split(), size=8)
