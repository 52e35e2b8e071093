"""Text that a forge shows and does not act on."""

import re
from collections.abc import Callable

MAX_BODY = 65_000  # GitHub takes 65,536 characters
MAX_TITLE = 240  # all three take 255
JOINER = "\u2060"  # shows as nothing, and ends a word for a forge's patterns

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MENTION = r"(?<![a-z0-9])@|&(?:commat|#0*64|#x0*40);"
_KEYWORD = r"(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|(?:implement|reopen)(?:s|ed|ing)?)"
_REFERENCE = r"\S{0,300}?(?:[#!]\d|[a-z]-\d|/\d|&#|&num;|\[issue:)"
# Each pattern ends where the joiner goes. Code blocks get it too, as a squash makes them a commit message.
_ACTIVE = re.compile(
    rf"(?:{_MENTION})(?=[^\s{JOINER}])"
    rf"|(?<![a-z0-9])(?={_KEYWORD}[\W_]{{1,20}}(?:issues?\W{{1,20}})?{_REFERENCE})[a-z]"
    r"|^[ \t]*(?=/[a-z])",  # a GitLab quick action, or a command for a bot
    re.IGNORECASE | re.MULTILINE,
)


def safe_text(text: str, redact: Callable[[str], str], limit: int = MAX_BODY) -> str:
    """`text` with nothing private, no mention, no closing keyword and no quick action.

    Markdown, links and HTML comments stay. A second pass changes nothing, so a preview is what is posted.
    """
    text = re.sub(r"\r\n?", "\n", text)
    text = redact(_CONTROL.sub("", text))
    text = _ACTIVE.sub(rf"\g<0>{JOINER}", text.strip())
    if len(text) > limit:
        return f"{text[: limit - 1]}…"
    return text


def safe_title(text: str, redact: Callable[[str], str]) -> str:
    return safe_text(" ".join(redact(text).split()), redact, MAX_TITLE)


def fenced(text: str, language: str = "") -> str:
    """A code block that `text` cannot end, so it renders as no image, link or HTML."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}{language}\n{text}\n{fence}"
