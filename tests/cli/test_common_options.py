"""No command takes a common option and then ignores it, and every write takes those of a write."""

import json
from dataclasses import MISSING, fields

import pytest

from loopx import catalog
from loopx.kernel.call import common_options
from tests.githooks.support import HOST_URL
from tests.sharing.support import Team, sync

# These write no record: they set up this machine, exchange what is written, or take turns in a loop.
NOT_WRITES = """remote show, remote set, remote unset, sync, trust, doctor, scan, boundary add-term, demo,
hooks install, hooks uninstall, hooks status, registry list, registry add, registry remove, serve, mcp,
extension list, extension enable, extension disable, extension doctor, dreaming study,
session-runtime, slash-commands,
notify add, notify list, notify remove, notify test, notify send,
service install, service status, service uninstall, service exec, uninstall,
workflow-skills, host activate, host hook, host meter, turn verify, turn log, run, work update, work pr,
work land, work merge"""

# A write that gets a draft is run by the session, which applies the options. Each other one is tried.
WRITES = {
    "todo cancel": ("{todo}",),
    "todo reopen": ("{todo}",),
    "work revise": ("{todo}", "--comment", "Shorter"),
    "work drop": ("{todo}", "--reason", "Not needed"),
    "goal archive": ("g",),
    "todo add": ("More",),
    "todo complete": ("{todo}",),
    "init": ("--no-hooks",),
    "bootstrap": ("--goal-id", "h", "--objective", "More"),
    "start-goal": ("--connect", "--goal-text", "Ship it", "--goal-id", "g", "--agent-id", "a"),
    "edit": (),
    "read-only-map": (),
    "boundary allow": ("{fingerprint}", "--reason", "Public"),
    "conflict resolve": ("c1", "--take", "current"),
    "rollback plan": ("{revision}",),
    "rollback apply": ("{packet}",),
    "capability enable": ("pr_watch",),
    "capability disable": ("pr_watch",),
    "capability run": (),
    "import beads": ("beads.jsonl", "--goal-id", "g"),
    "import backlog-md": ("backlog", "--goal-id", "g"),
    "proposal submit": ("p",),
    "proposal accept": ("p",),
    "proposal reject": ("p",),
    "dreaming add": ("Another idea",),
    "dreaming run": (),
    "dreaming promote": ("{dream}",),
    "dreaming reject": ("{dream}",),
}
TRIED_ELSEWHERE = {"import loopx", "turn run-once", "work approve"}  # each needs a whole tree, or a host
TRIED_ELSEWHERE |= {"plan", "plan revise", "plan edit", "plan approve", "plan reject"}  # or a draft


def test_every_command_is_a_read_a_write_or_known_to_be_neither():
    neither = {name.strip() for name in NOT_WRITES.split(",")}
    for operation in catalog.operations():
        own = {each.name for each in fields(operation.request_type)}
        assert own.isdisjoint(common_options(operation)), operation.name
        assert (operation.access == "local") == (operation.name in neither), operation.name
        if operation.access == "write":
            assert {"dry_run", "idempotency_key", "if_revision"} <= {*common_options(operation)}
            assert operation.pure or operation.name in {*WRITES, *TRIED_ELSEWHERE}, operation.name


def everything(project):
    return project.git("for-each-ref"), project.git("ls-remote", "origin"), project.git("status", "-s")


@pytest.mark.parametrize("name", WRITES)
def test_a_write_honours_each_option(tmp_path, monkeypatch, name):
    project = Team(tmp_path).first
    monkeypatch.setenv("GIT_EDITOR", "echo More >>")
    (project.path / "beads.jsonl").write_text(json.dumps({"id": "x-1", "title": "Bead"}) + "\n")
    (project.path / "backlog/tasks").mkdir(parents=True)
    (project.path / "backlog/tasks/task-1.md").write_text("---\nid: task-1\ntitle: Task\n---\n")
    known = {"todo": project.add("Work"), "revision": project.tip}
    if name == "rollback apply":
        known["packet"] = project.ok("rollback", "plan", project.tip)["packet"]["packet_id"]
    elif name == "todo reopen":
        project.ok("todo", "block", known["todo"])
    elif name in ("work revise", "work drop"):
        project.git("update-ref", f"refs/loopx/kept/g/{known['todo']}", "HEAD")
    elif name == "boundary allow":
        (project.path / "notes").write_text(HOST_URL)
        known["fingerprint"] = project.run("scan", "notes", "--format=json").json["findings"][0][
            "fingerprint"
        ]
    elif name == "conflict resolve":
        with project.by_hand() as files:
            (files / "conflicts").mkdir()
            (files / "conflicts/c1.yaml").write_text("location: README.md\nfield: file\nours: a\ntheirs: b\n")
    elif name.startswith("proposal"):
        project.ok("todo", "add", "Proposed", "--propose", "p")
    elif name.startswith("dreaming"):
        known["dream"] = project.ok("dreaming", "add", "An idea")["suggestions"][0]["suggestion_id"]
    command = (*name.split(), *(each.format(**known) for each in WRITES[name]))

    project.ok("todo", "add", "Other", "--idempotency-key", "used")
    before = everything(project)
    preview = project.ok(*command, "--dry-run", "--idempotency-key", "k")
    assert preview["dry_run"] and not preview["changed"] and everything(project) == before
    assert project.fails(*command, "--if-revision", "nowhere")["code"] == "revision_not_found"
    assert project.fails(*command, "--idempotency-key", "used", code=3)["code"] == "idempotency_key_reuse"

    project.ok(*command, "--idempotency-key", "k", "--if-revision", project.tip)
    sync(project)
    after = everything(project)
    assert not project.ok(*command, "--idempotency-key", "k")["changed"] and everything(project) == after
    project.fails("todo", "add", "Different", "--idempotency-key", "k", code=3)


def test_every_read_looks_at_the_revision_that_it_is_given(goal):
    given = {
        "part": "goal",
        "phase": "before_plan",
        "agent_type": "claude",
        "capability_id": "pr_watch",
        "old": goal.tip,
    }
    for operation in catalog.operations():
        if operation.access != "read" or operation.name == "pr-review":  # which first needs a forge
            continue
        words = []
        for each in fields(operation.request_type):
            if each.default is MISSING:
                flag = [] if each.metadata.get("positional") else ["--" + each.name.replace("_", "-")]
                words += [*flag, given.get(each.name, "abcd")]
        ran = goal.run(*operation.name.split(), *words, "--agent-id", "a", "--at", "nowhere")
        assert ran.code == 1 and "nowhere" in ran.err, (operation.name, ran.err)


@pytest.mark.parametrize("verb", ["submit", "reject"])
def test_a_proposal_that_has_moved_on_is_stale(tmp_path, verb):
    project = Team(tmp_path).first
    todo = project.add("Work")
    state = sync(project)["revision"]
    read = project.ok("todo", "update", todo, "--priority", "P0", "--propose", "p")["revision"]
    latest = project.ok("todo", "add", "Slipped in", "--propose", "p")["revision"]
    project.ok("todo", "update", todo, "--note", "Since then")
    for revision in (read, state):
        assert (
            project.fails("proposal", verb, "p", "--if-revision", revision, code=3)["code"]
            == "stale_revision"
        )
    assert project.ok("proposal", verb, "p", "--if-revision", latest)["changed"]


def test_a_late_repeat_of_a_write_that_changed_nothing_still_changes_nothing(goal):
    claim = ("todo", "claim", "--next", "--agent-id", "a", "--idempotency-key", "claim")
    first = goal.ok(*claim)
    goal.ok("goal", "pause")
    assert not goal.ok("goal", "pause", "--idempotency-key", "pause")["changed"]
    goal.ok("goal", "resume")
    goal.add("Work")
    assert goal.ok(*claim) == {**first, "replayed": True} and first["todo"] is None
    assert goal.ok("goal", "pause", "--idempotency-key", "pause", "--goal-id", "g")["replayed"]
    assert goal.should_run("a")["should_run"]


def test_a_late_repeat_of_a_rejection_spares_a_new_proposal_of_that_name(goal):
    for _ in range(2):
        goal.ok("todo", "add", "Work", "--propose", "p")
        goal.ok("proposal", "reject", "p", "--idempotency-key", "k")
    assert [each["status"] for each in goal.ok("proposal", "list")["proposals"]] == ["open"]


def test_proposals_are_listed_by_goal(goal):
    goal.ok("todo", "add", "Work", "--propose", "p")
    goal.ok("bootstrap", "--goal-id", "h", "--objective", "More")
    assert [goal.ok("proposal", "list", "--goal-id", each)["matched_count"] for each in "gh"] == [1, 0]
