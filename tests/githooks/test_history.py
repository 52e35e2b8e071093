"""Seeded properties of history scans."""

import base64
import random

from loopx.boundary.edits import MARGIN, CleanVersions
from loopx.boundary.engine import Scanner
from loopx.boundary.objects import Objects
from loopx.boundary.scan import Scan
from tests.githooks.support import HOST_URL, token


def filler(rng, count):
    return [f"line {rng.random()} {'word ' * rng.choice([0, 3, 12, 500])}\n" for _ in range(count)]


def test_the_edited_part_holds_the_edit_and_its_margin():
    rng = random.Random(1)
    shorter = 0
    for _ in range(300):
        old = "".join(filler(rng, rng.randint(1, 60))).encode()
        start = rng.choice([0, len(old), rng.randrange(len(old))])
        new = old[:start] + b"<edit>" + old[start + rng.choice([0, 1, 700]) :]
        versions = CleanVersions()
        versions.keep("a", old)
        part = versions.edited("a", new)
        line_start, line_end = new.rfind(b"\n", 0, start) + 1, new.find(b"\n", start) % (len(new) + 1)
        assert new[max(0, line_start - MARGIN) : line_end + MARGIN] in part
        shorter += len(part) < len(new)
    assert shorter > 100


def test_history_reports_each_leak_once_at_the_commit_that_brought_it(plain, monkeypatch):
    monkeypatch.setattr("loopx.git.diffs.COMMITS_AT_ONCE", 7)
    rng, scanner = random.Random(2), Scanner()
    files = {name: filler(rng, 40) for name in ("a.txt", "b c.txt", ":d")}
    stream, expected = "", []
    for number in range(120):
        name = rng.choice(list(files))
        lines = files[name]
        before = {match.digest for match in scanner.scan("".join(lines).encode())}
        leak = rng.choice([token(number), HOST_URL.replace("wiki", f"wiki{number}"), "plain", None, None])
        if leak:
            lines.insert(rng.randrange(len(lines)), f"see {leak}\n")
        else:
            lines[:] = [line for line in lines if not line.startswith("see")]
        text = "".join(lines)
        expected += [(name, m.line) for m in scanner.scan(text.encode()) if m.digest not in before]
        stream += f"commit refs/heads/long\ncommitter T <t@example.com> {number} +0000\ndata 4\n:100\n"
        stream += f"M 100644 inline {name}\ndata {len(text)}\n{text}\n"
    plain.git("fast-import", "--quiet", input=stream)
    with Objects(plain.repo) as objects:
        scan = Scan(objects)
        scan.history()
    assert [(finding.path, finding.line) for finding in scan.findings] == expected
    assert len(expected) > 30 and scan.commit_count == 121


def test_history_reads_a_long_secret_whole(plain):
    padding = "data:\n" + "  user: YWRtaW4=\n" * 500
    leak = f"  github: {base64.b64encode(token().encode()).decode()}\n"
    plain.plant("grown.yaml", "kind: Secret\n" + padding)
    plain.plant("grown.yaml", "kind: Secret\n" + padding + leak)
    plain.plant("renamed.yaml", "kind: ConfigMap\n" + padding + leak)
    plain.plant("renamed.yaml", "kind: Secret\n" + padding + leak)
    with Objects(plain.repo) as objects:
        scan = Scan(objects)
        scan.history()
    assert [(found.path, found.line) for found in scan.findings] == [
        ("grown.yaml", 503),
        ("renamed.yaml", 503),
    ]


def test_git_failing_part_way_through_history_fails_the_scan(repo):
    (repo.path / "later.txt").write_text("Later\n")
    repo.git("add", ".")
    repo.git("commit", "-qm", "Later")
    tree = repo.git("rev-parse", "HEAD^{tree}")
    (repo.path / ".git/objects" / tree[:2] / tree[2:]).unlink()
    assert repo.fails("scan", "--history", code=4)["code"] == "git_failed"
