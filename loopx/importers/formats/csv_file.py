"""CSV: an export of Jira or Linear, or a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from loopx.importers import files
from loopx.importers.formats import fields
from loopx.importers.formats.task import TaskFile
from loopx.importers.untyped import Data, as_keyword
from loopx.store.yamltext import BadText

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # rows
TOTAL_ROWS = ("total", "totals", "subtotal", "grand_total")
TRACKER_COLUMNS = {"issue_key", "parent_issue", "cycle_number"}  # only Jira and Linear write these
# A spreadsheet writes dates in its owner's style, where 01/02 is ambiguous. They are kept as text.
TIME_COLUMNS = ("created_at", "updated_at", "closed_at")
LIST_COLUMNS = (
    "labels",
    "depends_on",
    "excluded_agents",
    "required_capabilities",
    "decision_scopes",
    "write_scopes",
)
_LIST_SEPARATOR = re.compile(r"[,;\n](?![^{}]{0,200}\})")  # a glob may hold `{a,b}`
_FORMULA_GUARD = re.compile(r"^'(?=[-+=@>])")  # what an exporter puts before text that looks like a formula


class Header(NamedTuple):
    known: int  # how many of its columns are fields
    line: int
    delimiter: str
    cells: list[str]


def starts_with_header(text: str) -> bool:
    header = _find_header(text.lstrip().partition("\n")[0])
    return header is not None and header.known > 1


def read(found: TaskFile, text: str) -> None:
    if not text.strip():
        return
    header = _find_header(text)
    if header is None:
        raise BadText("no column is called Title, Summary, Task or Name; add or correct the header row", 1)
    from_tracker = any(fields.key_name(cell) in TRACKER_COLUMNS for cell in header.cells)
    for line, cells in _rows(text, header.delimiter):
        if not any(cells) or cells == header.cells or cells == ["```"]:
            continue
        if line < header.line:
            found.warn("these lines are above the header, and are left out", line)
            continue
        if any(cells[len(header.cells) :]):
            cause = f"more cells than the header has; quote any text that holds {header.delimiter!r}"
            raise BadText(cause, line)
        record = _record(header.cells, cells)
        titles = [value for key, value in record.items() if fields.key_name(key) in fields.TITLE_KEYS]
        if not titles or as_keyword(titles[0]).rstrip(":") in TOTAL_ROWS:
            found.warn("these lines have no title or are totals, and are left out", line)
            continue
        times = {key: record.pop(key) for key in list(record) if fields.key_name(key) in TIME_COLUMNS}
        task = fields.read(found, line, record, from_tracker)
        for key, value in times.items():
            task.kept[key] = str(value)
            found.warn(fields.KEPT, key)


def _rows(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it starts on."""
    csv.field_size_limit(files.MAX_BYTES)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise BadText(f"invalid CSV: {error}; check this row's quotes", line) from None


def _find_header(text: str) -> Header | None:
    """The early row that has a title column and names the most fields. It also decides the delimiter."""
    candidates = []
    for delimiter in DELIMITERS:
        widest_above = 0
        with suppress(BadText):
            for line, cells in islice(_rows(text[:200_000], delimiter, strict=False), HEADER_WITHIN):
                names = {fields.key_name(cell) for cell in cells}
                known = len(names & fields.KNOWN_KEYS)
                # Below a full row, a lone `Task` is more likely a value, such as an issue's type.
                if not names.isdisjoint(fields.TITLE_KEYS) and (known > 1 or widest_above < 2):
                    candidates.append(Header(known, line, delimiter, cells))
                widest_above = max(widest_above, sum(map(bool, cells)))
    return max(candidates, key=lambda header: (header.known, len(header.cells), -header.line), default=None)


def _record(columns: list[str], cells: list[str]) -> Data:
    """A row's cells by column. Jira repeats a column for each label, comment and link."""
    grouped: dict[str, list[str]] = {}
    for number, (column, cell) in enumerate(zip(columns, cells, strict=False), 1):
        if cell:
            grouped.setdefault(column or f"column {number}", []).append(_FORMULA_GUARD.sub("", cell))
    record: Data = {}
    for column, values in grouped.items():
        if fields.SPELLINGS.get(fields.key_name(column)) in LIST_COLUMNS:
            record[column] = [part.strip() for value in values for part in _LIST_SEPARATOR.split(value)]
        elif len(values) == 1:
            record[column] = values[0]
        else:
            record[column] = values
    return record
