"""`search`, and its index."""

import random
import sqlite3

import pytest

from loopx.store import search_index


def found(project, *words):
    return [(match["kind"], match["id"]) for match in project.ok("search", *words)["matches"]]


def indexes(project):
    return list((project.path / ".git/loopx/cache").glob("*.search"))


def test_every_kind_is_found_open_or_closed_and_a_title_ranks_first(goal):
    body = goal.add("Tidy up", "--description", "Some words first. " * 30 + "Then the exporter, and more.")
    title = goal.add("Write the exporters")
    goal.ok("todo", "update", body, "--note", "The exporter is slow")
    goal.ok("todo", "complete", title)
    run = goal.ok("refresh-state", "--summary", "Looked at an exporter")["run"]["run_id"]
    gate = goal.ok("gate", "open", "Which?", "--blocks", body)["gate"]["gate_id"]
    goal.ok("gate", "approve", gate, "--answer", "The old exporter")
    lesson = goal.ok("remember", "Mind the exporter when you change the schema")["lesson"]["lesson_id"]
    goal.ok("lesson", "retire", lesson)

    result = goal.ok("search", "EXPORTER")
    by_kind = {(match["kind"], match["id"]): match for match in result["matches"]}
    assert by_kind.keys() == {
        *(("todo", title), ("todo", body), ("note", body)),
        *(("run", run), ("gate", gate), ("lesson", lesson)),
    }
    assert (result["matches"][0]["id"], result["matches"][0]["status"]) == (title, "done")
    assert all("exporter" in match["snippet"] and len(match["snippet"]) <= 160 for match in by_kind.values())
    assert found(goal, "exporter", "--kind", "gate", "--kind", "run", "--limit", "0")[0][0] in ("gate", "run")
    cut = goal.ok("search", "exporter", "--limit", "2")
    assert (len(cut["matches"]), cut["matched_count"], cut["truncated"]) == (2, 6, True)
    assert found(goal, "slow exporter") == [("note", body)]
    assert found(goal, "sche") == [("lesson", lesson)]
    assert "Write the exporters" in goal.run("search", "exporter").out


def test_an_exact_id_comes_first(goal):
    wanted = goal.add("Quiet")
    noisy = goal.add(f"{wanted} {wanted} {wanted}")
    goal.ok("todo", "update", wanted, "--note", f"This is {wanted}")
    run = goal.ok("refresh-state", "--todo-id", wanted)["run"]["run_id"]
    assert found(goal, wanted.upper()) == [("todo", wanted), ("note", wanted), ("run", run), ("todo", noisy)]
    assert goal.ok("search", wanted)["matched_count"] == 4
    assert found(goal, wanted[:12])[0] == ("todo", wanted)


@pytest.mark.parametrize(
    "query", ["导出", "出", "CSV导出", "ｃｓｖ", "功能 修复", "CAFE", "エクスポート", "내보내기"]
)
def test_text_without_spaces_or_with_accents_is_found(goal, query):
    wanted = goal.add("修复CSV导出功能 café", "--description", "新しいエクスポート機能 내보내기를")
    goal.add("导入")
    assert found(goal, query) == [("todo", wanted)]
    assert found(goal, "出导") == []


def test_a_query_is_text(goal):
    plain = goal.add("alpha beta")
    odd = goal.add('alpha NOT "beta" near(x) title: C++ src/a.py')
    for query in ("alpha NOT beta", "NEAR(x)", "title:", '"beta" c++', "src/a.py", "-title alpha"):
        assert found(goal, "--", query) == [("todo", odd)], query
    assert found(goal, "alpha OR gamma") == found(goal, "todo") == found(goal, "*") == []
    chance = random.Random(1)
    pieces = [*"\"'()*:^-+{}[]%_\\,;?😀导\u0301\x1b", "AND", "tags", " ", "alpha"]
    for _ in range(60):
        query = "".join(chance.choices(pieces, k=6)) + "."
        assert {each for _, each in found(goal, "--", query)} <= {plain, odd}
    assert found(goal, "alpha " * 600)
    assert "empty" in goal.fails("search", " ", code=2)["message"]


def test_it_covers_all_goals_unless_one_is_named(goal):
    ours = goal.add("Shared word")
    goal.ok("bootstrap", "--goal-id", "g-2", "--objective", "More", "--no-hooks")
    theirs = goal.add("Shared word", "--goal-id", "g-2")
    assert set(found(goal, "shared")) == {("todo", ours), ("todo", theirs)}
    assert found(goal, "shared", "--goal-id", "g") == [("todo", ours)]
    assert found(goal, ours, "--goal-id", "g-2") == []


def test_the_index_follows_the_state_both_ways_and_reads_only_what_changed(goal, monkeypatch):
    todo = goal.add("First wording")
    gone = goal.add("Wording by hand")
    for number in range(5):
        goal.add(f"Bystander {number}")
    assert not indexes(goal)
    before = goal.tip
    assert len(found(goal, "wording")) == 2
    goal.ok("todo", "update", todo, "--title", "Second wording")
    goal.ok("todo", "complete", todo)
    path = goal.file_of(gone)
    with goal.by_hand() as files:
        (files / path).unlink()
    read = []
    entries = search_index.findable.entries
    monkeypatch.setattr(
        search_index.findable, "entries", lambda record: entries(read.append(record) or record)
    )

    assert found(goal, "wording") == [("todo", todo)]
    assert [record.todo_id for record in read if hasattr(record, "title")] == [todo]
    assert found(goal, "first") == []
    assert found(goal, "first", "--at", before) == [("todo", todo)]
    assert len(found(goal, "wording", "--at", before)) == 2
    assert found(goal, "second") == [("todo", todo)]


def test_a_common_word_is_counted_in_full_and_finds_open_work_first(goal, monkeypatch):
    monkeypatch.setattr(search_index, "MOST_SCORED", 2)
    still_open = goal.add("Task")
    for _ in range(4):
        goal.ok("refresh-state", "--summary", "A task among other words")
    result = goal.ok("search", "task", "--limit", "1")
    assert (result["matches"][0]["id"], result["matched_count"]) == (still_open, 5)
    assert len(found(goal, "task", "--limit", "0")) == 5


def test_a_damaged_or_read_only_index_only_costs_time(goal, monkeypatch):
    first = goal.add("Needle")
    found(goal, "needle")
    (index,) = indexes(goal)
    index.write_bytes(b"not a database" * 500)
    assert found(goal, "needle") == found(goal, "needle") == [("todo", first)]

    stored = index.read_bytes()
    goal.add("Another needle")
    connect = sqlite3.connect

    def read_only(path, **options):
        if path == str(index):
            return connect(f"{index.as_uri()}?mode=ro", uri=True, **options)
        return connect(path, **options)

    monkeypatch.setattr(sqlite3, "connect", read_only)
    assert len(found(goal, "needle")) == 2
    assert index.read_bytes() == stored


def test_a_new_private_term_leaves_the_index(goal):
    goal.add("Meet Zanzibar Holdings")
    assert found(goal, "zanzibar")
    (goal.path / ".git/loopx/private-terms").write_text("Zanzibar\n")
    assert found(goal, "zanzibar") == []
    assert "Zanzibar" not in goal.run("search", "meet").out
    assert not any(b"anzibar" in index.read_bytes() for index in indexes(goal))


def test_searches_that_race_to_build_the_index_all_answer(goal):
    goal.add("Needle")
    racers = [goal.spawn("search", "needle") for _ in range(3)]
    assert all('"matched_count":1' in racer.communicate(timeout=90)[0] for racer in racers)
