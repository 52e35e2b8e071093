import pytest


@pytest.fixture
def task(write):
    def save(path, task_id, *lines, status="To Do", title=None, day="2025-01-01"):
        head = [
            f"id: {task_id}",
            f"title: {title or path}",
            f"status: {status}",
            f"created_date: {day}",
            *lines,
        ]
        return write("---\n" + "\n".join(head) + "\n---\n", f"old/backlog/{path}.md")

    return save


def bring(project):
    return project.ok("import", "backlog-md", "../old")


def test_folder_and_status_together_give_the_status(goal, task, write):
    write("statuses: [Inbox, Review, Shipped]\n", "old/backlog/config.yml")
    expected = [
        ("tasks", "inbox", "open"),
        ("tasks/deep/er", "To do", "open"),
        ("tasks", "Review", "blocked"),
        ("tasks", "Shipped", "done"),
        ("tasks", "Won't Do", "cancelled"),
        ("completed", "Review", "done"),
        ("drafts", "Inbox", "deferred"),
        ("archive/tasks", "Inbox", "cancelled"),
    ]
    for number, (folder, status, _) in enumerate(expected):
        task(f"{folder}/{number}", f"T-{number}", status=status)
    bring(goal)
    assert [goal.show(f"T-{n}")["status"] for n in range(len(expected))] == [each[2] for each in expected]


def test_links_are_followed_in_every_spelling(goal, task):
    task("tasks/a", "APP-1.10")
    task("tasks/b", "APP-1.1")
    task("tasks/c", "APP-007")
    task("drafts/d", "DRAFT-8")
    task("milestones/m", "m-1", title="Launch")
    task(
        "tasks/e",
        "APP-2",
        "parent_task_id: 1.10",
        "dependencies: [task-1.01, app-7, draft-8]",
        "milestone: m-1",
    )
    task("tasks/f", "APP-3", "dependencies: task-8")
    bring(goal)
    todo = goal.show("APP-2")
    assert (todo["parent"], todo["depends_on"]) == ("APP-1.10", ["APP-1.1", "APP-007", "DRAFT-8"])
    assert todo["links"] == ["milestone:Launch"]
    assert (goal.show("APP-3")["status"], goal.show("APP-3")["links"]) == ("blocked", ["depends_on:task-8"])


def test_a_file_as_people_write_it_is_read(goal, write):
    text = (
        "\ufeff\n---\nID: task-1\ntitle: Fix: the @thing\nstatus: TO DO\nassignee: [@ann, @bo]\n"
        "reporter: @cy\nlabels: [no, 1.10]\npriority: High\ncreated_date: 2025/3/4 9:05\n---\n\n"
        "<!-- SECTION:DESCRIPTION:BEGIN -->\nWords\n<!-- SECTION:DESCRIPTION:END -->\n"
    )
    write(text.replace("\n", "\r\n"), "old/.backlog/Tasks/one.MD")
    write("", "old/.backlog/drafts/readme.md")
    assert bring(goal)["warnings"] == []
    todo = goal.show("task-1")
    assert (todo["title"], todo["status"], todo["priority"]) == ("Fix: the @thing", "open", "P1")
    assert (todo["labels"], todo["created_by"], todo["description"]) == (["no", "1.10"], "@cy", "Words")
    assert (todo["created_at"], todo["imported"]["assignee"]) == ("2025-03-04T09:05:00.000000Z", "@ann, @bo")


def test_each_file_that_is_not_imported_is_named_with_the_reason(goal, task, write, tmp_path):
    task("tasks/good", "T-1")
    task("tasks/bomb", "T-2", "a: &a [x, x]", "b: [*a, *a]")
    task("tasks/quote", "T-3", "labels: 'open")
    task("docs/guide", "doc-1")
    write("Just words", "old/backlog/tasks/plain.md")
    (tmp_path / "old/backlog/tasks/link.md").symlink_to(task("../outside", "T-4"))
    result = bring(goal)
    assert (result["imported_count"], result["skipped_count"]) == (1, 5)
    warnings = " ".join(result["warnings"])
    assert "tasks/bomb.md, line 7: YAML aliases" in warnings
    assert all(f"{name}.md" in warnings for name in ("quote", "guide", "plain", "link"))


def test_a_reused_id_is_a_new_todo_and_a_moved_file_is_not(goal, task):
    first = task("tasks/a", "T-1", title="First")
    bring(goal)
    first.unlink()
    task("archive/tasks/a", "T-1", title="First")
    task("tasks/b", "T-1", title="Second", day="2025-06-01")
    task("tasks/c", "T-2", "parent_task_id: T-1")
    assert bring(goal)["imported_count"] == 2
    assert (goal.show("T-1")["title"], goal.show("T-1-2")["title"]) == ("First", "Second")
    assert goal.show("T-2")["parent"] == "T-1-2"
    assert bring(goal)["changed"] is False


def test_a_folder_that_is_no_backlog_is_refused(goal):
    assert "no folder called tasks" in goal.fails("import", "backlog-md", ".")["message"]


@pytest.mark.parametrize(
    "title", ["Fix issue #12", "!important: do it", "&c and more", "[WIP] Go", "[a, b]", "{x}"]
)
def test_a_title_is_all_of_its_line(goal, task, title):
    task("tasks/a", "T-1", title=title)
    assert bring(goal)["warnings"] == []
    assert goal.show("T-1")["title"] == title


@pytest.mark.parametrize("text", ["statuses: [", "statuses: [\n", "statuses: [Inbox, Shipped"])
def test_a_broken_config_is_refused(goal, task, write, text):
    task("tasks/a", "T-1")
    write(text, "old/backlog/config.yml")
    assert "config.yml, line" in goal.fails("import", "backlog-md", "../old")["message"]


def test_statuses_may_be_listed_without_brackets(goal, task, write):
    task("tasks/a", "T-1", status="Shipped")
    write("statuses: Inbox, Shipped\n", "old/backlog/config.yml")
    bring(goal)
    assert goal.show("T-1")["status"] == "done"


def test_other_files_and_linked_folders_among_the_tasks_are_named(goal, task, write, tmp_path):
    task("tasks/a", "T-1")
    write("", "old/backlog/tasks/b.markdown")
    write("", "old/backlog/assets/logo.png")
    (tmp_path / "old/backlog/completed").symlink_to(task("../done/c", "T-2").parent)
    assert bring(goal)["warnings"] == [
        "Left out, as it is not a .md file in the folder (2): completed, tasks/b.markdown."
    ]
