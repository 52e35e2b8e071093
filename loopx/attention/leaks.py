"""Leaks that the state's history holds. Removing one from today's files leaves it there."""

from typing import NamedTuple

from loopx.store.snapshot import Snapshot


class PastLeak(NamedTuple):
    fingerprint: str
    category: str
    rule: str
    path: str
    commit: str


def past_leaks(tree: Snapshot) -> list[PastLeak]:
    """Return each leaked value once, with the commit that added it. Only new commits are scanned."""
    cache = tree.store.cache
    key = tree.key("past leaks", "/")
    tip = str(tree.revision)
    scanned, rows = cache.get(key, None) or (None, [])
    leaks = [PastLeak(*row) for row in rows]
    if scanned != tip:
        leaks = _scan(tree, tip, scanned, leaks)
        if tree.keep:
            cache.put(key, tip, (tip, [tuple(leak) for leak in leaks]))
    return leaks


def _scan(tree: Snapshot, tip: str, scanned: str | None, leaks: list[PastLeak]) -> list[PastLeak]:
    from loopx.boundary.objects import Objects
    from loopx.boundary.scan import Scan

    with Objects(tree.store.repo) as objects:
        scan = Scan(objects, allowed_in_state=lambda: tree.redactor.allowed)
        if scanned and objects.get(scanned) and objects.is_ancestor(scanned, tip):
            scan.revisions(tip, f"^{scanned}")
        else:  # The first time, or the history was rewritten.
            leaks = []
            scan.revisions(tip)
    first = {leak.fingerprint: leak for leak in leaks}
    for finding in scan.findings:
        leak = PastLeak(
            finding.fingerprint, finding.category, finding.rule, finding.path, str(finding.commit)
        )
        first.setdefault(leak.fingerprint, leak)
    return list(first.values())
