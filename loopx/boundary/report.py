"""Findings as text for people, and as SARIF for code-scanning services."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from loopx.boundary.scan import Finding
from loopx.model.values import printable as printable

FIXES = {
    "credential": "Read the value from the environment or a secret store. If it was ever shared, revoke it.",
    "local_path": "Write the path relative to the project, or start it with ~.",
    "private_host": "Move the address to local settings, or use an example.com name.",
    "private_term": "Reword it, or rename the file.",
    "transcript": "Keep the raw log out of git, and write a summary instead.",
    "private_file": "Run `git rm --cached` on the file, and add it to .gitignore.",
}
ALLOW = "A person can allow a false alarm: loopx boundary allow FINGERPRINT --reason TEXT"
SHOWN_REPEATS = 8


class Row(TypedDict):
    rule: str
    category: str
    path: str
    line: int | None
    commit: str | None
    fingerprint: str
    excerpt: str


def row(found: Finding) -> Row:
    return {
        "rule": found.rule,
        "category": found.category,
        "path": found.path,
        "line": found.line,
        "commit": found.commit,
        "fingerprint": found.fingerprint,
        "excerpt": found.excerpt,
    }


def lines(findings: Sequence[Row], limit: int | None = None) -> list[str]:
    """Each finding, then the fix for each category that came up. A value's repeats in a file are counted."""
    out = []
    alike: dict[tuple[str | None, ...], list[Row]] = {}
    for finding in findings:
        alike.setdefault((finding["fingerprint"], finding["path"], finding["commit"]), []).append(finding)
    for finding, *repeats in list(alike.values())[:limit]:
        place = finding["path"]
        if finding["line"]:
            place += f":{finding['line']}"
        if finding["commit"]:
            place += f" in {finding['commit'][:10]}"
        out.append(f"{place}: {finding['category']} ({finding['rule']}) {finding['fingerprint']}")
        if finding["line"] and finding["excerpt"]:
            out.append(f"    {finding['excerpt']}")
        if repeats:
            places = ", ".join(str(each["line"]) for each in repeats[:SHOWN_REPEATS])
            if len(repeats) > SHOWN_REPEATS:
                places += ", ..."
            out.append(f"    and {len(repeats):,} more like it, at line {places}")
    if limit and len(alike) > limit:
        out.append(f"... and {len(alike) - limit:,} more, which `loopx scan` lists")
    out.append("")
    out += [f"{name}: {FIXES[name]}" for name in dict.fromkeys(finding["category"] for finding in findings)]
    return [printable(line) for line in out]


def sarif(findings: Sequence[Row]) -> dict[str, object]:
    """The findings as a SARIF 2.1.0 log."""
    from loopx import __version__

    rules = [
        {
            "id": rule,
            "shortDescription": {"text": f"{category}: {rule}"},
            "help": {"text": FIXES[category]},
            "properties": {"tags": ["security", category]},
        }
        for rule, category in {finding["rule"]: finding["category"] for finding in findings}.items()
    ]
    driver = {"name": "loopx", "version": __version__, "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": [_result(finding) for finding in findings]}],
    }


def _result(finding: Row) -> dict[str, object]:
    from urllib.parse import quote

    uri = quote(finding["path"])
    if uri.startswith("/"):
        uri = f"file://{uri}"
    place = {"artifactLocation": {"uri": uri}, "region": {"startLine": finding["line"] or 1}}
    return {
        "ruleId": finding["rule"],
        "level": "error",
        "message": {
            "text": f"{finding['category']}: {finding['excerpt']}".replace("{", "{{").replace("}", "}}")
        },
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"loopx/v1": finding["fingerprint"]},
        "properties": {"category": finding["category"], "commit": finding["commit"]},
    }
