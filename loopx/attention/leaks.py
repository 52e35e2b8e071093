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
    """Each value once, at the commit that brought it in. Only commits since the last call are read."""
    cache, key, tip = tree.store.cache, tree.key("past leaks", "/"), str(tree.revision)
    scanned, known = cache.get(key, None) or (None, [])
    leaks = [PastLeak(*each) for each in known]
    if scanned != tip:
        leaks = _read(tree, tip, scanned, leaks)
        if tree.keep:
            cache.put(key, tip, (tip, [tuple(leak) for leak in leaks]))
    return leaks


def _read(tree: Snapshot, tip: str, scanned: str | None, leaks: list[PastLeak]) -> list[PastLeak]:
    from loopx.boundary.objects import Objects
    from loopx.boundary.scan import Scan

    with Objects(tree.store.repo) as objects:
        scan = Scan(objects, allowed_in_state=lambda: tree.redactor.allowed)
        if scanned and objects.get(scanned) and not objects.git("rev-list", "-1", scanned, f"^{tip}", "--"):
            scan.revisions(tip, f"^{scanned}")
        else:  # The first time, or the history was rewritten.
            leaks = []
            scan.revisions(tip)
    first = {leak.fingerprint: leak for leak in leaks}
    for each in scan.findings:
        leak = PastLeak(each.fingerprint, each.category, each.rule, each.path, str(each.commit))
        first.setdefault(leak.fingerprint, leak)
    return list(first.values())
