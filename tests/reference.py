"""Writes docs/reference.md from the operations: `make docs`."""

import inspect

from loopx import catalog
from loopx.cli import options
from loopx.kernel.call import Call
from loopx.kernel.operation import spelling
from loopx.model.values import label
from tests.support import ROOT

REFERENCE = ROOT / "docs" / "reference.md"
INTRO = """\
# Command reference

`make docs` generates this page from the code. `loopx COMMAND --help` shows the same.

## Every command

`--format text|json` chooses text for people or one compact JSON object on stdout. Warnings go to
stderr. A success has `"ok": true`; a failure has `"ok": false` and `error: {code, message, hint}`.

| Exit | Meaning |
|---|---|
| 0 | Done |
| 1 | Refused, failed, or a check found something |
| 2 | Wrong usage |
| 3 | Conflict: another owner, an overlapping lease, a stale revision, a reused key, an unsettled merge |
| 4 | Could not do the job: git failed, the disk is full, the remote is unreachable |

A **read** returns `revision`, makes no commit and takes `--at`. A **write** returns `changed` and
`revision`, and takes `--dry-run`, `--idempotency-key` and `--if-revision`. Lists return
`matched_count` and `truncated`. Durations read `90s`, `45m`, `24h` or `7d`. A time with no offset is UTC.
"""


def rows(fields):
    lines = ["| Option | Meaning |", "|---|---|"]
    for each in fields:
        bare = each.metadata.get("positional") or options.is_flag(each)
        name = options.flags(each) if bare else f"{spelling(each)} {label(each.type) or 'TEXT'}"
        lines.append(
            "| `{}` | {} |".format(*(part.replace("|", "\\|") for part in (name, options.described(each))))
        )
    return "\n".join(lines) + "\n"


def reference():
    parts = [INTRO, rows(Call.__dataclass_fields__.values())]
    for group, nouns in catalog.GROUPS.items():
        parts.append(f"## {group}\n")
        for operation in (each for word in nouns for each in catalog.under(word)):
            kind = {"read": " A read.", "write": " A write.", "local": ""}[operation.access]
            proposing = " It takes `--propose`." if operation.proposable else ""
            parts.append(
                f"### loopx {operation.name}\n\n{inspect.cleandoc(operation.help)}{kind}{proposing}\n"
            )
            parts += [rows(fields)] if (fields := options.own_fields(operation)) else []
    return "\n".join(parts)


if __name__ == "__main__":
    REFERENCE.write_text(reference())
