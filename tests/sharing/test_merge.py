import pytest

from tests.sharing.support import add_many, offline, secret, sync, titles, todos, tree


def edit(clone, path, change):
    with clone.by_hand() as folder:
        (folder / path).write_text(change((folder / path).read_text()))


def test_different_fields_lists_and_notes_merge(pair):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--title", "Renamed", "--label", "x", "--note", "from one")
    two.ok("todo", "update", todo, "--priority", "P0", "--unset", "labels=old", "--note", "from two")
    assert sync(one, two, one)["conflicts"] == []
    shown = one.show(todo)
    assert (shown["title"], shown["priority"], set(shown["labels"])) == ("Renamed", "P0", {"kept", "x"})
    assert [note["text"] for note in shown["notes"]] == ["from one", "from two"]
    assert tree(one) == tree(two)


def test_the_remotes_tip_stays_first_parent(pair):
    one, two, _ = pair
    one.add("One"), two.add("Two")
    ours = two.tip
    sync(one, two)
    assert two.git("log", "-1", "--format=%P", "loopx/state").split() == [one.tip, ours]


@pytest.mark.parametrize("closer_first", [True, False])
def test_an_edit_follows_a_todo_into_the_archive(pair, closer_first):
    one, two, todo = pair
    with offline(one, two):
        one.ok("todo", "cancel", todo, "--reason", "Not needed")
        two.ok("todo", "update", todo, "--note", "Late word")
        two.ok("todo", "block", todo, "--reason", "No access")
    assert sync(*((one, two, one) if closer_first else (two, one, two)))["conflicts"] == []
    shown = two.show(todo)
    assert (shown["status"], shown["reason"]) == ("cancelled", "Not needed")
    assert shown["notes"][0]["text"] == "Late word" and "No access" in shown["notes"][1]["text"]
    assert ["/archive/" in path for path in two.state_files() if todo in path] == [True]


def test_a_reopening_beats_an_edit_of_the_closed_todo(pair):
    one, two, todo = pair
    one.ok("todo", "cancel", todo)
    sync(one, two)
    one.ok("todo", "reopen", todo)
    two.ok("todo", "update", todo, "--note", "On the closed one")
    assert sync(one, two)["conflicts"] == []
    assert two.show(todo)["status"] == "open" and two.show(todo)["notes"]


def test_done_against_cancelled_is_a_conflict_that_keeps_the_reason(pair):
    one, two, todo = pair
    with offline(two):
        two.ok("todo", "cancel", todo, "--reason", "Obsolete", "--agent-id", "b")
    one.ok("todo", "complete", todo)
    (clash,) = sync(two)["conflicts"]
    assert (clash["ours"], clash["theirs"], two.show(todo)["status"]) == ("cancelled", "done", "done")
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert (two.show(todo)["status"], two.show(todo)["reason"]) == ("cancelled", "Obsolete")


@pytest.mark.slow
def test_two_clones_that_cancel_finished_work_each_keep_their_reason(team, pair):
    one, two, todo = pair
    three = team.join("third")
    with offline(two, three):
        two.ok("todo", "cancel", todo, "--reason", "Obsolete", "--agent-id", "b")
        three.ok("todo", "cancel", todo, "--reason", "Too dear", "--agent-id", "b")
    one.ok("todo", "complete", todo)
    reasons = set()
    for clash in sync(two, three)["conflicts"]:
        three.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
        reasons.add(three.show(todo)["reason"])
    assert reasons == {"Obsolete", "Too dear"}


@pytest.mark.parametrize(("side", "title"), [("ours", "By two"), ("theirs", "By one")])
def test_a_clash_keeps_both_values_and_any_clone_settles_it(pair, side, title):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--title", "By one")
    two.ok("todo", "update", todo, "--title", "By two")
    two.add("Unrelated")
    (clash,) = sync(one, two)["conflicts"]
    wanted = {"field": "title", "ours": "By two", "theirs": "By one", "ours_by": "second", "theirs_by": "dev"}
    assert {key: clash[key] for key in wanted} == wanted and clash["path"] == two.file_of(todo)
    assert sync(one)["conflicts"] == [clash] == one.ok("conflict", "list")["conflicts"]
    assert "Unrelated" in titles(one) and "<<<" not in one.read(one.file_of(todo))
    assert "By two" in one.run("conflict", "show", clash["conflict_id"][:5]).out
    resolve = ("conflict", "resolve", clash["conflict_id"], "--take", side)
    assert one.fails(*resolve, "--agent-id", "a")["code"] == "operator_only"
    one.ok(*resolve)
    assert sync(one, two)["conflicts"] == [] and two.show(todo)["title"] == title
    two.ok("check")


def test_opposite_settlements_bring_the_conflict_back(pair):
    one, two, todo = pair
    one.ok("todo", "update", todo, "--title", "By one")
    two.ok("todo", "update", todo, "--title", "By two")
    (clash,) = sync(one, two, one)["conflicts"]
    one.ok("conflict", "resolve", clash["conflict_id"], "--take", "theirs")
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    (again,) = sync(one, two)["conflicts"]
    assert again[again["stands"]] == two.show(todo)["title"]


@pytest.mark.slow
def test_a_clash_holds_only_its_record_and_only_if_eligibility_reads_it(pair):
    one, two, todo = pair
    other = one.add("Other")
    sync(one, two)
    one.ok("todo", "update", other, "--title", "By one")
    two.ok("todo", "update", other, "--title", "By two")
    one.ok("todo", "update", todo, "--cadence", "1h")
    two.ok("todo", "update", todo, "--cadence", "2h")
    assert len(sync(one, two)["conflicts"]) == 2
    assert one.fails("todo", "claim", todo, "--agent-id", "a", code=3)["code"] == "conflict"
    assert one.ok("todo", "claim", "--next", "--agent-id", "a")["todo"]["todo_id"] == other


def test_a_disputed_quota_holds_its_goal(pair):
    one, two, _ = pair
    edit(two, "goals/g/goal.yaml", lambda text: text.replace("1440", "200"))
    one.ok("goal", "configure", "--quota-slots", "20")
    (clash,) = sync(two)["conflicts"]
    assert (clash["ours"], clash["theirs"]) == (200, 20) and not two.should_run("a")["should_run"]
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert two.should_run("a")["quota"]["allowed_slots"] == 200 and two.should_run("a")["should_run"]


def test_narrowing_scopes_on_both_sides_never_widens_them(team):
    one = team.first
    todo = one.add("Scoped", "--write-scope", "src/**", "--write-scope", "docs/**")
    sync(one)
    two = team.join("second")
    one.ok("todo", "update", todo, "--unset", "write_scopes=src/**")
    two.ok("todo", "update", todo, "--unset", "write_scopes=docs/**")
    assert [each["field"] for each in sync(one, two)["conflicts"]] == ["write_scopes"]
    assert two.show(todo)["write_scopes"] == ["docs/**"]


def test_a_cycle_made_by_merging_is_cut_and_reported_with_its_path(pair):
    one, two, x = pair
    y = one.add("Y")
    sync(one, two)
    one.ok("todo", "update", x, "--depends-on", y)
    two.ok("todo", "update", y, "--depends-on", x)
    (clash,) = sync(one, two, one)["conflicts"]
    assert (clash["todo_id"], clash["ours"], clash["theirs"]) == (y, [x], [])
    assert x in clash["cause"] and y in clash["cause"]
    take = ("conflict", "resolve", clash["conflict_id"], "--take")
    assert one.fails(*take, "ours")["code"] == "cycle"
    one.ok(*take, "theirs")
    assert one.should_run("a")["selected_todo"]["todo_id"] == y


def test_waiting_for_a_todo_that_one_replaces_elsewhere_is_a_cycle_too(pair):
    one, two, x = pair
    y = one.add("Y")
    sync(one, two)
    one.ok("todo", "update", y, "--depends-on", x)
    two.ok("todo", "supersede", x, "--by", y)
    assert [each["todo_id"] for each in sync(one, two)["conflicts"]] == [y]


def test_of_two_claims_the_shared_one_stands_and_goes_on(pair):
    one, two, todo = pair
    edit(two, two.file_of(todo), lambda text: text + "claimed_by: b\n")
    one.ok("task-lease", "acquire", todo, "--agent-id", "a")
    assert two.fails("todo", "claim", todo, "--agent-id", "b", code=3)
    (clash,) = sync(two)["conflicts"]
    assert (clash["field"], clash["ours"], two.show(todo)["claimed_by"]) == ("claimed_by", "b", "a")
    assert one.ok("todo", "complete", todo, "--agent-id", "a")["todo"]["status"] == "done"


def test_a_lease_does_not_outlive_work_closed_or_parked_elsewhere(pair):
    one, two, todo = pair
    other = one.add("Other")
    sync(one, two)
    with offline(two):
        two.ok("todo", "cancel", todo), two.ok("todo", "block", other)
    for each in (todo, other):
        one.ok("task-lease", "acquire", each, "--agent-id", "a")
    sync(two)
    (left,) = [path for path in two.state_files() if "/leases/" in path]
    assert other in left and "released: true" in two.read(left)


def test_comments_and_unknown_keys_of_both_sides_survive(pair):
    one, two, todo = pair
    path = one.file_of(todo)
    edit(one, path, lambda text: "# From one\n" + text + "ticket: 7\n")
    edit(two, path, lambda text: "# From two\n" + text.replace("status: open", "status: open  # for now"))
    one.ok("todo", "update", todo, "--description", "Words")
    two.ok("todo", "update", todo, "--priority", "P3")
    assert sync(one, two)["conflicts"] == []
    text = two.read(path)
    assert all(part in text for part in ("# From one", "# From two", "# for now", "ticket: 7", "Words", "P3"))
    two.ok("check")


def test_prose_merges_by_line_and_a_clash_leaves_no_marker(pair):
    one, two, _ = pair
    path = "goals/g/STATE.md"
    edit(one, path, lambda _: "".join(f"line {n}\n" for n in range(30)))
    sync(one, two)
    edit(one, path, lambda text: text.replace("line 2\n", "top\n").replace("line 15\n", "one\n"))
    edit(two, path, lambda text: text.replace("line 28\n", "end\n").replace("line 15\n", "two\n"))
    (clash,) = sync(one, two)["conflicts"]
    assert {"top", "one", "end"} <= set(two.read(path).split("\n")) and "<<<" not in two.read(path)
    edit(two, path, lambda text: text.replace("line 8\n", "later\n"))
    two.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert {"top", "two", "end", "later"} <= set(two.read(path).split("\n"))


def test_a_broken_or_removed_file_does_not_swallow_an_edit(pair):
    one, two, todo = pair
    other = one.add("Other")
    sync(one, two)
    with one.by_hand() as folder:
        (folder / one.file_of(todo)).write_text("title: [@name\n")
        (folder / one.file_of(other)).unlink()
    with offline(two):
        for each in (todo, other):
            two.ok("todo", "update", each, "--title", "Edited")
    clashes = {each["todo_id"]: each["conflict_id"] for each in sync(one, two)["conflicts"]}
    assert titles(two) == ["Edited", "Edited"]
    assert two.fails("conflict", "resolve", clashes[todo], "--take", "theirs")["code"] == "unreadable_record"
    two.ok("conflict", "resolve", clashes[other], "--take", "theirs")
    assert list(todos(two)) == [todo]


def test_a_binary_file_can_be_settled(pair):
    one, two, _ = pair
    for clone, content in ((one, b"\0one"), (two, b"\0two")):
        with clone.by_hand() as folder:
            (folder / "plan.bin").write_bytes(content)
    (clash,) = sync(one, two, one)["conflicts"]
    one.ok("conflict", "resolve", clash["conflict_id"], "--take", "ours")
    assert one.read("plan.bin") == "\0two\n"


def test_one_clones_private_term_is_not_redacted_into_the_shared_file(pair):
    one, two, todo = pair
    two.ok("boundary", "add-term", "Bluebird")
    one.ok("todo", "update", todo, "--title", "Count the bluebird nests")
    two.ok("todo", "update", todo, "--priority", "P0")
    sync(one, two, one)
    assert (one.show(todo)["title"], one.show(todo)["priority"]) == ("Count the bluebird nests", "P0")


def test_a_conflict_does_not_copy_a_leak(pair):
    one, two, todo = pair
    edit(one, one.file_of(todo), lambda text: text.replace("Shared", f"Use {secret()}"))
    one.git("push", "-q", "origin", "loopx/state")
    two.ok("todo", "update", todo, "--title", "Clean")
    clashes = sync(two)["conflicts"]
    assert clashes and all(secret() not in two.read(two.file_of(c["conflict_id"])) for c in clashes)


def test_a_keyed_write_repeated_in_another_clone_adds_nothing(pair):
    one, two, todo = pair
    for clone in (one, two):
        clone.add("Once", "--idempotency-key", "k")
        clone.ok("refresh-state", "--summary", "Did it", "--idempotency-key", "r", "--agent-id", "a")
        clone.ok("todo", "update", todo, "--note", "Seen", "--idempotency-key", "n", "--agent-id", "a")
    assert sync(one, two)["conflicts"] == []
    assert titles(two) == ["Once", "Shared"]
    assert len(two.ok("history")["runs"]) == len(two.show(todo)["notes"]) == 1


def test_offline_todos_with_equal_titles_keep_their_ids_and_links(pair):
    one, two, _ = pair
    links = {}
    for clone in (one, two):
        add_many(clone, [f"Task {n % 20}" for n in range(49)])
        needed = next(key for key, todo in todos(clone).items() if todo["title"] == "Task 3")
        links[clone.add("Last", "--depends-on", needed)] = [needed]
    sync(one, two, one)
    assert len(todos(one)) == 101 and {key: todos(one)[key]["depends_on"] for key in links} == links


def test_histories_that_merged_each_other_merge_without_a_false_clash(team, pair):
    one, two, todo = pair
    with offline(one, two):
        one.ok("todo", "update", todo, "--title", "First")
        two.ok("todo", "update", todo, "--priority", "P2")
    two.git("push", "-q", "origin", "loopx/state:refs/heads/aside")
    one.git("push", "-q", "origin", "loopx/state")
    one.git("fetch", "-q", "origin", "aside")
    earlier = one.git("rev-parse", "FETCH_HEAD")
    sync(two)
    merged = one.git("fetch", "-q", "origin") or one.git("rev-parse", "origin/loopx/state^{tree}")
    crossed = one.git("commit-tree", merged, "-p", earlier, "-p", one.tip, "-m", "Merge the other way")
    one.git("update-ref", "refs/heads/loopx/state", crossed)
    one.ok("todo", "update", todo, "--title", "Second", "--priority", "P3")
    assert sync(one)["conflicts"] == []
    assert (one.show(todo)["title"], one.show(todo)["priority"]) == ("Second", "P3")
