import random
import re
from collections import Counter
from pathlib import Path

import pytest

from loopx.boundary.engine import RULES, Scanner
from loopx.boundary.rules import files
from tests.boundary import accuracy, samples, survey

BACKLOG = Path(__file__).parents[3] / "shared/data/backlog-md/backlog"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_a_rule_finds_its_examples(rule):
    assert rule.examples()
    for example in rule.examples():
        text = samples.fill(example, random.Random(rule.name))
        assert [(m.rule, m.category) for m in Scanner().scan_text(text)] == [(rule.name, rule.category)], text
        assert Scanner().scan_text(Scanner().redact(text)) == []


def test_there_are_over_a_hundred_credential_formats_with_distinct_names():
    assert len({rule.name for rule in RULES}) == len(RULES)
    assert sum(rule.category == "credential" for rule in RULES) > 100


def test_recall_and_false_alarms_on_samples_made_apart_from_the_rules():
    tried, wrong = accuracy.measure([1, 2])
    missed = Counter(kind for kind, _ in wrong)
    assert len(tried) == 7
    assert all(missed[kind] / tried[kind] <= 0.03 for kind in tried), wrong
    assert [text for kind, text in wrong if kind == "harmless"] == []


@pytest.mark.slow
def test_scan_judges_every_case_of_the_survey_rightly(repo):
    assert survey.by_scan(repo, list(survey.cases(1))) == []


@pytest.mark.parametrize("rule", files.ENDINGS)
def test_files_are_private_by_name(rule):
    for ending in files.ENDINGS[rule]:
        assert [(m.rule, m.category) for m in Scanner().scan_path(f"app{ending}")] == [(rule, "private_file")]


@pytest.mark.parametrize(
    ("glob", "private", "public"),
    [
        ("*.sql", "db/dump.sql", "db/dump.sql.md"),
        ("notes/", "team/notes/a.md", "footnotes/a.md"),
        ("/notes", "notes/a.md", "team/notes/a.md"),
        ("private/**", "private/a/b.md", "src/private/a.md"),
        ("docs/*.md", "docs/a.md", "docs/public/a.md"),
        ("**/drafts/*", "drafts/a", "redrafts/a"),
        ("q[1-3].csv", "q2.csv", "q4.csv"),
        ("q[!1].csv", "q2.csv", "q1.csv"),
        ("a(b[", "a(b[", "ab"),
        ("*a*ab", "xaaab", "xab"),
        ("**a**/b*c", "x/a/y/bcc", "x/a/y/b/c"),
        ("*a" * 20 + "b", "a" * 200 + "b", "a" * 200),
        ("**a" * 20 + "b", "a/" * 200 + "ab", "a/" * 200),
    ],
)
def test_globs_read_as_in_gitignore(glob, private, public):
    scanner = Scanner(private_globs=[glob])
    assert [m.rule for m in scanner.scan_path(private)] == ["private-glob"]
    assert scanner.scan_path(public) == []


@pytest.mark.skipif(not BACKLOG.exists(), reason="needs the shared data")
def test_a_real_backlog_has_its_home_paths_found_and_nothing_else():
    scanner, with_home = Scanner(), 0
    for path in BACKLOG.rglob("*.md"):
        data = path.read_bytes()
        found = [data[m.start : m.end] for m in scanner.scan(data)]
        assert found == re.findall(rb"/(?:Users|home)/dev\b", data), path
        with_home += bool(found)
    assert with_home == 13


def test_the_rules_and_their_tests_scan_clean():
    root = Path(__file__).parents[2]
    for path in [*(root / "loopx/boundary/rules").glob("*.py"), *Path(__file__).parent.glob("*.py")]:
        assert Scanner().scan(path.read_bytes()) == [], path
