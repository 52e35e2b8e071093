"""A proposal's pull request. All that comes from state is in a code block, where a forge acts on nothing."""

import json
import re
from collections.abc import Iterator

from loopx.model.values import clip
from loopx.sharing.diff import Entry

MOST_CHARACTERS = 60_000  # GitHub takes 65,536
LONGEST = 2_000
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def pull_request(name: str, entries: list[Entry], needs_review: list[str]) -> tuple[str, str]:
    """The title and the body. A title cannot quote, so it holds nothing stored but the name."""
    title = f"LoopX proposal {re.sub(r'(?i)(?<=gh)-(?=[0-9])', ' ', name)}"
    summaries = _fitted([f"- {each['summary']}" for each in entries], MOST_CHARACTERS // 3)
    values = _fitted([line for each in entries for line in _values(each)], MOST_CHARACTERS // 2)
    parts = ["This proposal changes the LoopX state. It:", _fenced(summaries, "text")]
    if needs_review:
        parts.append(f"The review policy asks for an operator's word on: **{', '.join(needs_review)}**.")
    parts += ["Field by field:", _fenced(values, "diff")] if values else []
    parts.append(
        "Merge, squash and rebase all work; clones get the result with `loopx sync`. "
        "A command in it runs in a clone only after `loopx trust` there."
    )
    return title, "\n\n".join(parts) + "\n"


def _values(entry: Entry) -> Iterator[str]:
    yield from [f"  {entry['path']}"] if entry["fields"] else ()
    for each in entry["fields"]:
        for sign, value in (("-", each["before"]), ("+", each["after"])):
            if value not in (None, ()):
                yield f"{sign}   {each['field']}: {clip(json.dumps(value, ensure_ascii=False), LONGEST)}"


def _fitted(lines: list[str], room: int) -> list[str]:
    kept: list[str] = []
    for line in lines:
        line = _defused(line)
        if (room := room - len(line) - 1) < 0:
            return [*kept, f"  ... and {len(lines) - len(kept):,} more lines: see `loopx proposal diff`"]
        kept.append(line)
    return kept


def _defused(line: str) -> str:
    """A squash can copy the body into a commit message, where no code block shields a mention or an issue."""
    line = _UNSEEN.sub(lambda match: ascii(match[0])[1:-1], line)
    return re.sub(r"(?i)(@|#(?=\d)|gh-(?=\d)|/(?:issues|pull)/(?=\d)|`(?=``))", "\\1\u2060", line)


def _fenced(lines: list[str], language: str) -> str:
    return "\n".join([f"```{language}", *lines, "```"])
