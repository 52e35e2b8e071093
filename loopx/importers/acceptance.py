"""Finding acceptance criteria in the text that other tools keep them in."""

import re

from loopx.importers.untyped import as_list, as_text

# A heading, a bold line or a label, in Markdown or in Jira's markup, with any text after its colon.
_TITLE = re.compile(
    r"^(?:h\d\. |(?P<hashes>#{1,6}) )?[-*_ \t]{0,20}acceptance(?: criteria)?(?: \([^()\n]{1,40}\))?"
    r"[*_ \t]*+(?:[:：][*_]*+(?P<rest>.*))?$",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_SECTION = re.compile(
    r"^(?:#{1,6} |h\d\. |(?:- )?\*\*[^*\n]+\*\*:?$|(?:- )?\w[\w ]{0,40}:$|<!-- AC:END|---+$)", re.MULTILINE
)
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)
_NUMBER = re.compile(r"^#\d+ ")  # as Backlog.md numbers its criteria


def sentences(value: object) -> list[str]:
    """The criteria in a field: a list of them, or text with one to each bullet or line."""
    if not isinstance(value, str):
        return [as_text(each) for each in as_list(value)]
    from loopx.importers.checklist import statements

    return [_NUMBER.sub("", each) for each in statements(value)]


def in_description(description: str) -> list[str]:
    """The criteria that a description lists under `Acceptance` or `Acceptance criteria`."""
    description = description.replace("\r\n", "\n")
    found = []
    position = 0
    for title in _TITLE.finditer(description):
        if title.start() < position:
            continue
        rest = (title["rest"] or "").strip()
        if rest:
            found.append(rest)
            continue
        position = _section_end(description, title)
        found += sentences(_HEADING.sub("", description[title.end() : position]))
    return found


def _section_end(description: str, title: re.Match[str]) -> int:
    """Where the next section starts. A subheading of the title only groups the criteria."""
    for following in _NEXT_SECTION.finditer(description, title.end()):
        is_subheading = title["hashes"] and following[0].startswith(title["hashes"] + "#")
        if not is_subheading:
            return following.start()
    return len(description)
