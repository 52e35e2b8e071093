"""Every path on the state branch: how to build one, and how to take one apart.

    loopx.yaml                                    the project
    keys/XX/RECEIPT.yaml                          results of writes with an idempotency key
    conflicts/CONFLICT.yaml
    rollbacks/PACKET.yaml
    goals/GOAL/goal.yaml, STATE.md
    goals/GOAL/todos/SHARD/TODO.yaml              todos that are not closed
    goals/GOAL/archive/SHARD/TODO.yaml            closed todos
    goals/GOAL/gates/GATE.yaml                    gates that hold work
    goals/GOAL/archive/gates/SHARD/GATE.yaml      all other gates
    goals/GOAL/leases/TODO.yaml
    goals/GOAL/reservations/TURN.yaml             the quota that running turns may use
    goals/GOAL/submissions/TODO.yaml              work that waits to land, or was returned
    goals/GOAL/archive/submissions/SHARD/TODO.yaml
    goals/GOAL/messages/MESSAGE.yaml              what a person has told an agent or the goal
    goals/GOAL/lessons/SHARD/LESSON.yaml          lessons and decisions, for later briefs
    goals/GOAL/runs/YYYY/MM/DD/RUN.md
    goals/GOAL/spend/YYYY-MM-DD/SPEND.yaml
    goals/GOAL/observations/DIGEST.yaml
    goals/GOAL/bundles/BUNDLE.yaml

A *section* is a folder directly inside a goal's folder, such as `todos`. The root folder is "".
"""

from functools import cache
from importlib import import_module
from zlib import crc32

from loopx.model.record import Document, Record, digest

PROJECT_FILE = "loopx.yaml"
GOAL_FILE = "goal.yaml"
STATE_DOCUMENT = "STATE.md"

# Folders at the root.
GOALS = "goals"
RECEIPTS = "keys"
CONFLICTS = "conflicts"
ROLLBACKS = "rollbacks"

# Sections of a goal.
TODOS = "todos"
ARCHIVE = "archive"
LEASES = "leases"
RESERVATIONS = "reservations"
SUBMISSIONS = "submissions"
MESSAGES = "messages"
LESSONS = "lessons"
GATES = "gates"
RUNS = "runs"
SPEND = "spend"
OBSERVATIONS = "observations"
BUNDLES = "bundles"

# The class of the records in each folder. They are given by name, so that a command imports only
# the classes that it meets.
PROJECT_FOLDERS = {
    "": "project.Project",
    RECEIPTS: "project.Receipt",
    CONFLICTS: "conflict.Conflict",
    ROLLBACKS: "rollback.Rollback",
}
GOAL_FOLDERS = {
    "": "goal.Goal",
    TODOS: "todo.Todo",
    ARCHIVE: "todo.Todo",
    LEASES: "todo.Lease",
    RESERVATIONS: "reservation.Reservation",
    SUBMISSIONS: "submission.Submission",
    MESSAGES: "message.Message",
    LESSONS: "lesson.Lesson",
    GATES: "gate.Gate",
    RUNS: "run.Run",
    SPEND: "run.Spend",
    OBSERVATIONS: "observation.Observation",
    BUNDLES: "bundle.Bundle",
}


# Folders


def shard(record_id: str) -> str:
    """The name of one of 256 folders. It is a hash, because imported ids often share a prefix."""
    return f"{crc32(record_id.lower().encode()) & 255:02x}"


def goal_folder(goal_id: str) -> str:
    return f"{GOALS}/{goal_id}"


def section_folder(goal_id: str, section: str) -> str:
    return f"{GOALS}/{goal_id}/{section}"


def todos_folder(goal_id: str) -> str:
    return section_folder(goal_id, TODOS)


def archive_folder(goal_id: str) -> str:
    return section_folder(goal_id, ARCHIVE)


def todo_folder(goal_id: str, todo_id: str, closed: bool) -> str:
    """The shard that holds a todo."""
    if closed:
        return f"{GOALS}/{goal_id}/{ARCHIVE}/{shard(todo_id)}"
    return f"{GOALS}/{goal_id}/{TODOS}/{shard(todo_id)}"


def gates_folder(goal_id: str) -> str:
    return section_folder(goal_id, GATES)


def archived_gates_folder(goal_id: str) -> str:
    return f"{archive_folder(goal_id)}/{GATES}"


def leases_folder(goal_id: str) -> str:
    return section_folder(goal_id, LEASES)


def reservations_folder(goal_id: str) -> str:
    return section_folder(goal_id, RESERVATIONS)


def submissions_folder(goal_id: str) -> str:
    return section_folder(goal_id, SUBMISSIONS)


def archived_submissions_folder(goal_id: str) -> str:
    return f"{archive_folder(goal_id)}/{SUBMISSIONS}"


def lessons_folder(goal_id: str) -> str:
    return section_folder(goal_id, LESSONS)


def runs_folder(goal_id: str) -> str:
    return section_folder(goal_id, RUNS)


def spend_folder(goal_id: str) -> str:
    return section_folder(goal_id, SPEND)


def spend_day_folder(goal_id: str, time: str) -> str:
    """The folder of the spends that were made on the same day as `time`."""
    return f"{spend_folder(goal_id)}/{time[:10]}"


def observations_folder(goal_id: str) -> str:
    return section_folder(goal_id, OBSERVATIONS)


def bundles_folder(goal_id: str) -> str:
    return section_folder(goal_id, BUNDLES)


# Files


def goal_path(goal_id: str) -> str:
    return f"{goal_folder(goal_id)}/{GOAL_FILE}"


def state_document_path(goal_id: str) -> str:
    return f"{goal_folder(goal_id)}/{STATE_DOCUMENT}"


def record_file(record_id: str) -> str:
    """The name of a YAML record's file."""
    return f"{record_id}.yaml"


def todo_path(goal_id: str, todo_id: str, closed: bool) -> str:
    return f"{todo_folder(goal_id, todo_id, closed)}/{todo_id}.yaml"


def todo_paths(goal_id: str, todo_id: str) -> tuple[str, str]:
    """Where a todo is while it is open, and where it is once closed."""
    return todo_path(goal_id, todo_id, closed=False), todo_path(goal_id, todo_id, closed=True)


def gate_path(goal_id: str, gate_id: str, closed: bool) -> str:
    if closed:
        return f"{archived_gates_folder(goal_id)}/{shard(gate_id)}/{gate_id}.yaml"
    return f"{gates_folder(goal_id)}/{gate_id}.yaml"


def gate_paths(goal_id: str, gate_id: str) -> tuple[str, str]:
    """Where a gate is while it holds work, and where it is afterwards."""
    return gate_path(goal_id, gate_id, closed=False), gate_path(goal_id, gate_id, closed=True)


def lease_path(goal_id: str, todo_id: str) -> str:
    return f"{leases_folder(goal_id)}/{todo_id}.yaml"


def reservation_path(goal_id: str, turn_id: str) -> str:
    return f"{reservations_folder(goal_id)}/{turn_id}.yaml"


def submission_path(goal_id: str, todo_id: str, closed: bool) -> str:
    if closed:
        return f"{archived_submissions_folder(goal_id)}/{shard(todo_id)}/{todo_id}.yaml"
    return f"{submissions_folder(goal_id)}/{todo_id}.yaml"


def message_path(goal_id: str, message_id: str) -> str:
    return f"{section_folder(goal_id, MESSAGES)}/{message_id}.yaml"


def lesson_path(goal_id: str, lesson_id: str) -> str:
    return f"{lessons_folder(goal_id)}/{shard(lesson_id)}/{lesson_id}.yaml"


def run_path(goal_id: str, run_id: str, created_at: str) -> str:
    day = created_at[:10].replace("-", "/")
    return f"{runs_folder(goal_id)}/{day}/{run_id}.md"


def spend_path(goal_id: str, spend_id: str, created_at: str) -> str:
    return f"{spend_day_folder(goal_id, created_at)}/{spend_id}.yaml"


def observation_path(goal_id: str, subject: str) -> str:
    return f"{observations_folder(goal_id)}/{digest(subject)}.yaml"


def bundle_path(goal_id: str, bundle_id: str) -> str:
    return f"{bundles_folder(goal_id)}/{bundle_id}.yaml"


def receipt_path(receipt_id: str) -> str:
    return f"{RECEIPTS}/{receipt_id[:2]}/{receipt_id}.yaml"


def conflict_path(conflict_id: str) -> str:
    return f"{CONFLICTS}/{conflict_id}.yaml"


def rollback_path(packet_id: str) -> str:
    return f"{ROLLBACKS}/{packet_id}.yaml"


# Taking a path apart


def split(path: str) -> tuple[str, str]:
    """The folder that a path is in, and its last part."""
    folder, _, name = path.rpartition("/")
    return folder, name


def join(folder: str, name: str) -> str:
    """The inverse of `split`."""
    if not folder:
        return name
    return f"{folder}/{name}"


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem(path: str) -> str:
    """A file's name without its extension. For most records this is the id."""
    return name_of(path).rpartition(".")[0]


def goal_of(path: str) -> str | None:
    """The id of the goal whose folder the path is inside."""
    parts = path.split("/")
    if parts[0] == GOALS and len(parts) > 2:
        return parts[1]
    return None


def section_of(path: str) -> str | None:
    """The name of the entry in a goal's folder that the path is, or is inside, such as `LEASES`."""
    parts = path.split("/")
    if parts[0] == GOALS and len(parts) > 2:
        return parts[2]
    return None


def is_inside(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")


def is_receipt(path: str) -> bool:
    return is_inside(path, RECEIPTS)


def is_history(folder: str) -> bool:
    """Whether a folder grows with a goal's age. Such folders are not kept in memory."""
    return folder == RECEIPTS or is_receipt(folder) or section_of(folder) in (ARCHIVE, RUNS, SPEND)


# Which record a path holds


@cache
def folder_kind(folder: str) -> type[Record] | None:
    """The class of the records in a folder, or None if it holds none."""
    class_path = _class_path(folder)
    if class_path is None:
        return None
    module, _, class_name = class_path.partition(".")
    kind: type[Record] = getattr(import_module(f"loopx.model.{module}"), class_name)
    return kind


def _class_path(folder: str) -> str | None:
    top, goal_id, section, subfolder, *_ = (*folder.split("/"), "", "", "")
    if top != GOALS:
        return PROJECT_FOLDERS.get(top)
    if not goal_id:
        return None
    if section == ARCHIVE and subfolder in (GATES, SUBMISSIONS):
        return GOAL_FOLDERS[subfolder]
    return GOAL_FOLDERS.get(section)


def kind_of(path: str) -> type[Record] | None:
    """The class of the record in a file, or None for a file that loopx keeps without reading."""
    folder, _, name = path.rpartition("/")
    kind = folder_kind(folder)
    if kind is None:
        return None
    if not folder:
        return {PROJECT_FILE: kind}.get(name)
    if folder_of(folder) == GOALS:
        return {GOAL_FILE: kind, STATE_DOCUMENT: Document}.get(name)
    if name.startswith(".") or name == "README.md":
        return None
    extensions: tuple[str, ...] = (".yaml", ".yml")
    if kind.BODY:
        extensions = (".md",)
    if name.lower().endswith(extensions):
        return kind
    return None
