"""Recall and false alarms on generated samples: `python -m tests.boundary.accuracy [SEEDS]`."""

import random
import sys
from collections import Counter

from loopx.boundary.engine import Scanner
from tests.boundary import samples


def measure(seeds):
    """How many samples of each kind were tried, and those judged wrongly."""
    scanner = Scanner(samples.TERMS)
    tried, wrong = Counter(), []

    def judge(kind, text, right):
        tried[kind] += 1
        if not right:
            wrong.append((kind, text))

    for seed in seeds:
        rng = random.Random(seed)
        for category, text, private in samples.leaks(rng):
            found = any(match.category == category for match in scanner.scan_text(text))
            judge(category, text, found and private not in scanner.redact(text))
        for text in samples.harmless(rng):
            judge("harmless", text, not scanner.scan_text(text))
    for path in samples.PRIVATE_FILES:
        judge("private_file", path, scanner.scan_path(path))
    for path in samples.PUBLIC_FILES:
        judge("harmless", path, not scanner.scan_path(path))
    return tried, wrong


if __name__ == "__main__":
    seed_count = 10
    if len(sys.argv) > 1:
        seed_count = int(sys.argv[1])
    tried, wrong = measure(range(100, 100 + seed_count))
    for kind, text in wrong:
        print(f"wrong {kind}: {text[:120]!r}")
    for kind, count in tried.items():
        print(f"{kind:14}{1 - sum(k == kind for k, _ in wrong) / count:8.2%} right of {count:,}")
