"""The public/private boundary, as the store applies it.

A write that would add private text is refused. What is there already, by plain git, is redacted as
it is decoded, so that no command or server can show it.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from zlib import crc32

from loopx import local
from loopx.errors import Refused
from loopx.git import Repo, read_text
from loopx.model.record import UNWRITTEN, Leak, Record, Unreadable
from loopx.model.values import label, map_text, relative

if TYPE_CHECKING:
    from loopx.boundary.engine import Match, Scanner
    from loopx.boundary.policy import Policy

FIXES = {
    "credential": "Name the variable or vault entry that holds it, and revoke it if it was shared.",
    "local_path": "Write the path relative to the project, or start it with ~.",
    "private_host": "Describe the service without its address.",
    "private_term": "Reword it without the private term.",
    "transcript": "Summarise the session instead of pasting its log.",
}


class Redactor:
    """Checks and redacts state. `allowed` holds the fingerprints that an operator has allowed."""

    def __init__(self, repo: Repo, allowed: tuple[str, ...] = ()) -> None:
        self.repo = repo
        self.allowed = allowed

    @cached_property
    def tag(self) -> str:
        """A cache key that changes with the terms and exceptions. Computing it does not load the rules."""
        files = (
            local.user_path("private-terms"),
            *(local.clone_path(self.repo, n) for n in ("private-terms", "boundary")),
        )
        tracked = read_text(os.path.join(self.repo.root, ".loopx-boundary")) or ""
        settings = [*map(read_text, files), [line for line in tracked.splitlines() if "relax" in line]]
        return f"{crc32(ascii((settings, self.allowed)).encode()):08x}"

    @cached_property
    def roots(self) -> tuple[str, ...]:
        """The project's folders on this machine, innermost first."""
        found = {self.repo.root}
        if self.repo.main_checkout != self.repo.common_dir:  # a bare repository has no checkout
            found.add(self.repo.main_checkout)
        return tuple(sorted((root for root in found if root != "/"), key=len, reverse=True))

    @cached_property
    def scanner(self) -> Scanner:
        from loopx.boundary.engine import Scanner
        from loopx.boundary.terms import load_terms

        return Scanner(load_terms(self.repo))

    @cached_property
    def _policy(self) -> Policy:
        from loopx.boundary.policy import Policy

        policy = Policy.load(self.repo)
        policy.allowed.update(self.allowed)
        return policy

    def redact(self, text: str) -> str:
        """Text that a write will accept: project paths relative, and anything private masked."""
        return self.scanner.redact(relative(text, self.roots), self._is_allowed)

    def findings(self, content: bytes, record: Record | None = None) -> list[Match]:
        """The findings in a file that are not allowed."""
        matches = self.scanner.scan(content)
        # YAML's escapes can hide a value, so a file that has any is also scanned as decoded.
        if record and (b"\\" in content or b"''" in content):
            seen = {match.digest for match in matches}
            matches += [m for m in self.scanner.scan_text(_strings(record.written())) if m.digest not in seen]
        return [match for match in matches if not self._is_allowed(match)]

    def cleaned(self, record: Record, content: bytes) -> Record:
        """The record with its findings redacted. Links use ids, so an id is masked only for a credential."""
        if any(match.category == "credential" for match in self.findings(os.fsencode(record.path))):
            cause = "its name holds a credential; revoke that, and rename the file with git"
            return Unreadable(location=self.scanner.redact(record.path), cause=cause)
        matches = self.findings(content, record)
        if not matches:
            return record
        shown = {
            name: self._masked(value, label(record.__dataclass_fields__[name].type) == "ID")
            for name, value in record.given().items()
            if name not in (*UNWRITTEN, "location", record.ID)
        }
        leaks = (
            Leak(rule=m.rule, category=m.category, line=m.line, fingerprint=_fingerprint(m)) for m in matches
        )
        return replace(record, **shown, leaks=tuple(leaks))

    def _masked(self, value: Any, is_id: bool) -> Any:
        def spared(match: Match) -> bool:
            return (is_id and match.category != "credential") or self._is_allowed(match)

        return self.mask(value, lambda text: self.scanner.redact(text, spared))

    def mask(self, value: Any, redact: Callable[[str], str]) -> Any:
        """Redact every text in a field, including one that only its key marks as secret (`password: ...`)."""
        if isinstance(value, list | tuple):
            return type(value)(self.mask(each, redact) for each in value)
        if not isinstance(value, dict):
            return map_text(value, redact)
        masked = {redact(key): self.mask(item, redact) for key, item in value.items()}
        for key, item in masked.items():
            if isinstance(item, str) and self.findings(f"{key}: {item}".encode()):
                masked[key] = "[redacted]"
        return masked

    def admit(self, record: Record, content: bytes, before: Record | None) -> None:
        """Refuse what would add a finding. One that the file already had does not stop work."""
        known = set()
        if before:
            known = {leak["fingerprint"] for leak in before.leaks}
        found = [*self.findings(content, record), *self.findings(record.path.encode())]
        new = [match for match in found if _fingerprint(match) not in known]
        if not new:
            return
        match = new[0]
        field = self._field_with_finding(record)
        raise Refused(
            "boundary_violation",
            f"Nothing was written: {field} holds a {match.category.replace('_', ' ')} ({match.rule}).",
            f"{FIXES.get(match.category, '')} If it is not private, an operator can run: "
            f"loopx boundary allow {_fingerprint(match)} --reason TEXT",
            field=field,
            category=match.category,
            fingerprint=_fingerprint(match),
        )

    def _field_with_finding(self, record: Record) -> str:
        for name, value in record.written().items():
            if self.findings(f"{name}: {_strings(value)}".encode()):
                return name
        return "the text"

    def _is_allowed(self, match: Match) -> bool:
        return self._policy.allows(match, "state")


def _fingerprint(match: Match) -> str:
    from loopx.boundary.engine import STATE, fingerprint

    return fingerprint(match, STATE)


def _strings(value: Any) -> str:
    """Every text in the value, one a line."""
    found: list[str] = []

    def collect(text: str) -> str:
        found.append(text)
        return text

    map_text(value, collect)
    return "\n".join(found)
