"""Which tests are slow, and which of their cases a run with too little time for all of them takes."""

import math
import random
from collections import defaultdict

import pytest

# A browser, a real forge, and a goal that follows a forge.
FIXTURES = {"driver", "any_page", "gitea", "shop"}
# How the reason starts for skipping a test that runs a real host, a hook manager or an installer.
NEEDS = (
    "needs claude",
    "needs codex",
    "needs pi ",
    "needs opencode",
    "needs lefthook",
    "needs LOOPX_TEST_INSTALL",
)


def mark(items):
    """Mark the tests that are slow because of what they use. Others carry the mark themselves."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        named = (value for value in parameters if isinstance(value, str))  # some name a fixture
        reasons = (each.kwargs.get("reason", "") for each in item.iter_markers("skipif"))
        if FIXTURES & {*item.fixturenames, *named} or any(reason.startswith(NEEDS) for reason in reasons):
            item.add_marker(pytest.mark.slow)


def sampled(items, seed):
    """Every quick test, and a third of each slow test's cases, rounded up."""
    cases = defaultdict(list)
    for item in items:
        if item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    left_out = set()
    for name, found in cases.items():
        kept_count = math.ceil(len(found) / 3)
        chance = random.Random(f"{seed} {name}")
        left_out.update(chance.sample(found, len(found) - kept_count))
    return [item for item in items if item not in left_out]
