"""Building a record's path and taking it apart agree with each other."""

import pytest

from loopx.githooks import state as hooks
from loopx.model import layout
from loopx.model.bundle import Bundle
from loopx.model.conflict import Conflict
from loopx.model.gate import Gate
from loopx.model.goal import Goal
from loopx.model.observation import Observation
from loopx.model.project import Project, Receipt
from loopx.model.rollback import Rollback
from loopx.model.run import Run, Spend
from loopx.model.todo import Lease, Todo

TIME = "2027-01-31T09:00:00.000000Z"
RECORDS = [
    Project(format=1, project_id="p"),
    Receipt(receipt_id="abcd", request="r", result="{}"),
    Conflict(conflict_id="c", location="x", field="title", ours="1", theirs="2"),
    Rollback(packet_id="r", undoes="abc", subject="s"),
    Goal(goal_id="archive", objective="A goal that is named like a section"),
    Todo(goal_id="g", todo_id="t", title="Open"),
    Todo(goal_id="g", todo_id="t", title="Closed", status="done"),
    Lease(goal_id="g", todo_id="t", owner="a", version=1, expires_at=TIME),
    Gate(goal_id="g", gate_id="q", question="Open?"),
    Gate(goal_id="g", gate_id="q", question="Decided?", status="approved"),
    Run(goal_id="g", run_id="r", created_at=TIME, classification="c"),
    Spend(goal_id="g", spend_id="s", created_at=TIME),
    Observation(goal_id="g", subject="a/b"),
    Bundle(goal_id="g", bundle_id="b"),
]


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.path)
def test_a_path_tells_the_kind_the_goal_and_the_id(record):
    assert layout.kind_of(record.path) is type(record)
    assert layout.goal_of(record.path) == getattr(record, "goal_id", None)
    assert layout.join(*layout.split(record.path)) == record.path
    if record.ID:
        assert layout.stem(record.path) == getattr(record, record.ID)


@pytest.mark.parametrize("name", ["README.md", ".draft.yaml", "notes.txt"])
@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.path)
def test_other_files_beside_a_record_are_not_read(record, name):
    assert layout.kind_of(layout.join(layout.folder_of(record.path), name)) is None


def test_the_hooks_own_copies_of_paths_agree_with_the_layout():
    assert (hooks.PROJECT, hooks.GOALS) == (layout.PROJECT_FILE, layout.GOALS)
    gate_folders = [folder.format("g") for folder in hooks.GATE_FOLDERS]
    assert gate_folders == [layout.gates_folder("g"), layout.archived_gates_folder("g")]
