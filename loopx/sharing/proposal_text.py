"""The text of a proposal's pull request.

Stored text appears only in code blocks, where a forge does not act on mentions or issue numbers.
"""

import json
import re
from collections.abc import Iterator

from loopx.model.values import clip
from loopx.sharing.diff import Entry

MOST_CHARACTERS = 60_000  # GitHub takes 65,536
LONGEST_VALUE = 2_000
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def pull_request(name: str, entries: list[Entry], needs_review: list[str]) -> tuple[str, str]:
    """The title and the body. A title cannot quote, so it holds nothing stored but the name."""
    unlinked_name = re.sub(r"(?i)(?<=gh)-(?=[0-9])", " ", name)  # GitHub links "gh-12" to issue 12
    title = f"LoopX proposal {unlinked_name}"
    summaries = _fitted([f"- {entry['summary']}" for entry in entries], MOST_CHARACTERS // 3)
    values = _fitted([line for entry in entries for line in _values(entry)], MOST_CHARACTERS // 2)
    parts = ["This proposal changes the LoopX state. It:", _fenced(summaries, "text")]
    if needs_review:
        parts.append(f"The review policy asks for an operator's word on: **{', '.join(needs_review)}**.")
    if values:
        parts += ["Field by field:", _fenced(values, "diff")]
    parts.append(
        "Merge, squash and rebase all work; clones get the result with `loopx sync`. "
        "A command in it runs in a clone only after `loopx trust` there."
    )
    return title, "\n\n".join(parts) + "\n"


def _values(entry: Entry) -> Iterator[str]:
    """A record's path, then its old and new values as the lines of a diff."""
    if entry["fields"]:
        yield f"  {entry['path']}"
    for field in entry["fields"]:
        for sign, value in (("-", field["before"]), ("+", field["after"])):
            if value not in (None, ()):
                text = clip(json.dumps(value, ensure_ascii=False), LONGEST_VALUE)
                yield f"{sign}   {field['field']}: {text}"


def _fitted(lines: list[str], room: int) -> list[str]:
    """The first lines that fit in `room` characters, and a count of the rest."""
    kept: list[str] = []
    for line in lines:
        line = _defused(line)
        room -= len(line) + 1
        if room < 0:
            return [*kept, f"  ... and {len(lines) - len(kept):,} more lines: see `loopx proposal diff`"]
        kept.append(line)
    return kept


def _defused(line: str) -> str:
    """Escape invisible characters, and break up mentions, issue links and fences with a word joiner.

    A squash can copy the body into a commit message, where a code block does not shield them.
    """
    line = _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], line)
    return re.sub(r"(?i)(@|#(?=\d)|gh-(?=\d)|/(?:issues|pull)/(?=\d)|`(?=``))", "\\1\u2060", line)


def _fenced(lines: list[str], language: str) -> str:
    return "\n".join([f"```{language}", *lines, "```"])
