"""Which changes need review, and what a proposal may hold. Every draft passes through `govern`."""

from collections.abc import Iterable, Iterator

from loopx.errors import Refused
from loopx.kernel.changes import Change
from loopx.kernel.draft import Draft
from loopx.kernel.state import State
from loopx.kernel.tree import record_at
from loopx.model import layout
from loopx.model.goal import Goal
from loopx.model.project import FORMAT, Project
from loopx.model.todo import Lease, Todo

OPERATOR_TOPICS = ("status", "project")  # the operator's, whatever the policy says
TOPIC_NAMES = {"policy": "the review policy", "project": "the project's settings"}
UNPROPOSABLE_KINDS = {
    "Run": "run",
    "Spend": "spend",
    "Lease": "lease",
    "Reservation": "reservation",
    "Submission": "submission",
}


def topics(change: Change) -> set[str]:
    """What a change to a goal or to the project is about. Starting either needs no review."""
    kind = layout.kind_of(change.path)
    if kind not in (Goal, Project) or change.before is None:
        return set()
    if not (isinstance(change.before, kind) and isinstance(change.after, kind)):
        # The file is removed, broken or repaired, so no field can be compared.
        if kind is Goal:
            return {"status"}
        return {"project"}
    touched = set()
    for name, (old, new) in change.fields().items():
        if name == "format" and old < new <= FORMAT:  # anyone's write may upgrade the state
            continue
        if old is not None or not change.after.policy(name).filled_in:
            touched.add(change.after.review_topic(name))
    return touched


def needed(base: State, changes: Iterable[Change]) -> list[str]:
    """The topics of these changes that the base's policy keeps from agents."""
    touched = {topic for change in changes for topic in topics(change)}
    if not touched:
        return []
    project = record_at(base.tree, layout.PROJECT_FILE)
    reviewed = Project.review
    if isinstance(project, Project):
        reviewed = project.review
    return sorted(touched & {*OPERATOR_TOPICS, *reviewed})


def unproposable_part(change: Change) -> str | None:
    """Name the claim, lease, run or spend in a change. These take effect at once, so cannot be proposed."""
    _, before, after = change
    if isinstance(after, Todo) and not after.closed:
        if after.claimed_by not in (None, getattr(before, "claimed_by", None)):
            return "claim"
        return None
    kind = layout.kind_of(change.path)
    if kind is None:
        return None
    return UNPROPOSABLE_KINDS.get(kind.__name__)


def takes_claim(draft: Draft) -> bool:
    """Whether the draft gives an agent a todo that another clone may know, and so may have claimed."""
    todos = [path for path, new in draft.changes.items() if isinstance(new, Todo) and new.claimed_by]
    return any(change.before and unproposable_part(change) for change in _drafted(draft, todos))


def govern(draft: Draft) -> None:
    """Refuse what the actor may only propose, or what a proposal may not hold."""
    if draft.proposing:
        _keep_proposable(draft)
    elif not draft.actor.operator:
        governed = [path for path in draft.changes if layout.kind_of(path) in (Goal, Project)]
        for topic in needed(draft.base, _drafted(draft, governed)):
            what = TOPIC_NAMES.get(topic, f"a goal's {topic}")
            draft.require_operator(f"change {what}; an agent can propose it with --propose NAME")
        if any(_changes_a_persons_lesson(draft, path) for path in draft.changes):
            draft.require_operator("write or retire a person's lesson; an agent can use --propose NAME")


def _changes_a_persons_lesson(draft: Draft, path: str) -> bool:
    if layout.section_of(path) != layout.LESSONS:
        return False
    _, before, after = next(_drafted(draft, [path]))
    return any(getattr(lesson, "is_a_persons", False) for lesson in (before, after))


def _drafted(draft: Draft, paths: Iterable[str]) -> Iterator[Change]:
    for path in paths:
        yield Change(path, draft.origins.get(path) or record_at(draft.base.tree, path), draft.changes[path])


def _keep_proposable(draft: Draft) -> None:
    """A lease that the change would end is left alone: accepting ends it, or it runs out."""
    for change in _drafted(draft, list(draft.changes)):
        if layout.kind_of(change.path) is Lease and change.path not in draft.files:
            del draft.changes[change.path]
            continue
        what = unproposable_part(change)
        if what:
            raise Refused(
                "not_proposable",
                f"A proposal holds no claim, lease, spend or run, and this write has a {what}.",
                f"Propose it without the {what}, which can follow once the proposal is accepted.",
            )
