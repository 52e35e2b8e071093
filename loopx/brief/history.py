"""The section for a study, which looks back over a goal and has no todo."""

from itertools import islice

from loopx.brief.document import Item, Section
from loopx.brief.subject import Subject, day
from loopx.model.run import Run
from loopx.model.values import clip

MOST_RUNS = 40
LONGEST_TEXT = 600


def runs(subject: Subject) -> Section:
    items = []
    envelope = subject.request.get("turn_envelope")
    if envelope and envelope["action"]["kind"] == "study":
        items = [_item(subject, run) for run in islice(subject.state.runs(subject.goal.goal_id), MOST_RUNS)]
    advice = "The latest runs, newest first. `loopx history --limit N` goes further back."
    return Section("The history to study", items, advice, weight=10)


def _item(subject: Subject, run: Run) -> Item:
    source = f"{run.run_id}{day(run.created_at)}"
    if run.agent_id:
        source += f", by agent {run.agent_id}"
    title = ""
    todo = subject.find(run.todo_id)
    if todo:
        source += f", on {todo.todo_id}"
        title = todo.title
    lines = [run.classification, run.summary, run.turn and run.turn.get("reason"), run.next_action]
    return Item(source, "\n".join(clip(line, LONGEST_TEXT) for line in lines if line), title, essential=True)
