"""The sections on what people have said: messages, answers to gates, rewards, and the open questions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from loopx.brief.document import LONGEST_TITLE, Item, Section
from loopx.brief.subject import Subject, day, person
from loopx.kernel import telling
from loopx.kernel.tree import Tree, folders, records_in, subfolders_of
from loopx.model import layout
from loopx.model.gate import Gate
from loopx.model.run import Run
from loopx.model.todo import waits_for

MOST_ABOUT_OTHER_WORK = 5
MOST_OPEN_GATES = 5
# How near to the turn a decision or a reward is. Those up to DEPENDENCY are never left out.
THIS_TODO, DEPENDENCY, WHOLE_GOAL, OTHER_WORK, UNRELATED = range(5)


def messages(subject: Subject) -> Section:
    stored = telling.said_to(subject.context, subject.goal, subject.agent, subject.todo)
    # Only the request has the messages of the operator's inbox.
    by_id = {said["message_id"]: said for said in (*subject.request.get("messages", ()), *stored)}
    items = [
        Item(f"{person(said['by'])}{day(said['at'])}", said["text"], essential=True)
        for said in sorted(by_id.values(), key=lambda said: said["at"] or "", reverse=True)
    ]
    for todo in subject.lineage.values():
        for note in reversed(todo.notes):
            if todo is not subject.todo and telling.is_a_persons(subject.goal, todo, note):
                source = f"{person(note.get('by'))}{day(note.get('at'))}, on {subject.relation(todo.todo_id)}"
                items.append(Item(source, note["text"], essential=todo is subject.parent))
    advice = "Follow these. They win over the todo, and a newer one wins over an older. Newest first."
    if len(items) > len(by_id):
        advice += " Those on other todos come last, and hold only as far as they bear on yours."
    return Section("What people have told you", items, advice, weight=8, highlights=True)


def decisions(subject: Subject) -> Section:
    goal_id = subject.goal.goal_id
    tree = subject.state.view
    spoken = [
        *tree.memo(layout.gates_folder(goal_id), _spoken_gates),
        *tree.memo(layout.archived_gates_folder(goal_id), _spoken_gates),
    ]
    gates = {fields["gate_id"]: Gate.restore(dict(fields)) for fields in spoken}
    ruled_on: dict[str, str] = {}  # by gate, the nearest todo that it held
    for todo in subject.lineage.values():
        for ruling in todo.rulings:
            ruled_on.setdefault(ruling["gate_id"], todo.todo_id)
    for gate in filter(None, map(subject.gate, ruled_on.keys() - gates.keys())):
        if gate.status in ("approved", "rejected") and not _signs_off(subject, gate):
            gates[gate.gate_id] = gate
    gates.update({gate.gate_id: gate for gate in _with_words_from_runs(subject)})
    ranked = []
    for gate in sorted(gates.values(), key=lambda gate: (gate.decided_at or "", gate.gate_id), reverse=True):
        held = (todo_id for todo_id in (*subject.lineage, *gate.blocks) if todo_id in gate.blocks)
        todo_id = ruled_on.get(gate.gate_id) or next(held, None)
        nearness = _nearness_of_gate(subject, gate, todo_id)
        ranked += [(nearness, item) for item in _decision(subject, gate, todo_id, nearness)]
    advice = "Keep to these answers, and to their conditions. The questions may be an agent's."
    return _nearest_first("What people have decided", ranked, advice, weight=5)


def _spoken_gates(tree: Tree, folder: str) -> list[dict[str, Any]]:
    """The fields of the decided gates, less the bare approvals of single todos, which may be thousands."""
    found = []
    for name in subfolders_of(tree, folder):
        found += tree.memo(layout.join(folder, name), _spoken_gates)
    for gate in records_in(tree, folder, Gate):
        is_decided = gate.status in ("approved", "rejected") or gate.decision == "defer"
        if is_decided and (gate.answer or gate.reason or gate.follow_up or not gate.blocks):
            found.append(gate.given())
    return found


def _with_words_from_runs(subject: Subject) -> Iterator[Gate]:
    """Format 1 kept a decision's follow-up and command only in the run that announced it."""
    for run in _peoples_runs(subject):
        contract = run.resume_contract
        gate = contract and subject.gate(contract["gate_id"])
        if not (contract and gate and gate.decided_at) or gate.follow_up or gate.agent_command:
            continue
        if gate.decided_at <= run.created_at:  # or it has been decided anew
            yield replace(
                gate, follow_up=contract.get("follow_up"), agent_command=contract.get("agent_command")
            )


def _nearness_of_gate(subject: Subject, gate: Gate, todo_id: str | None) -> int:
    is_news = (gate.decided_at or "") >= subject.recently
    if subject.todo and (todo_id == subject.todo.todo_id or gate.covers(subject.todo)):
        return THIS_TODO
    if todo_id in subject.lineage:
        return DEPENDENCY
    if subject.agent in gate.blocks_agents or not (gate.blocks or gate.blocks_agents):
        return WHOLE_GOAL
    if is_news and (gate.follow_up or subject.todo is None or _signs_off(subject, gate)):
        return OTHER_WORK
    return UNRELATED


def _signs_off(subject: Subject, gate: Gate) -> bool:
    """Whether the gate let finished work land, so that no turn on that todo will read its conditions."""
    submissions = filter(None, map(subject.submission, gate.blocks[:1]))
    return gate.status == "approved" and any(each.gate_id == gate.gate_id for each in submissions)


def _decision(subject: Subject, gate: Gate, todo_id: str | None, nearness: int) -> Iterator[Item]:
    decided: str = gate.status
    if gate.status == "open":
        decided = "deferred"
    words = {
        "Answer": gate.answer,
        "Reason or condition": gate.reason,
        "Follow-up": gate.follow_up,
        "You may run": gate.agent_command,
    }
    about = subject.relation(todo_id)
    source = f"{person(gate.decided_by)}{day(gate.decided_at)}, on {about}, {decided} the question"
    is_news = (gate.decided_at or "") >= subject.recently
    bears_on_it = nearness <= DEPENDENCY or (nearness == WHOLE_GOAL and is_news)
    essential = bears_on_it and any(words.values())
    yield Item(source, _labelled(words), gate.question, essential)
    answer_needs_it = len(gate.question) > LONGEST_TITLE or (gate.options and gate.answer not in gate.options)
    if gate.answer and answer_needs_it:
        asked = "\n".join([gate.question, *(f"- {option}" for option in gate.options)])
        yield Item(f"The whole question of {_asker(subject, gate)}", asked, essential=essential)


def rewards(subject: Subject) -> Section:
    ranked = []
    for run in _peoples_runs(subject):
        reward = run.reward
        if reward is None:
            continue
        todo_id = reward.get("todo_id") or _rated_todo(subject, reward["run_id"])
        if subject.todo and todo_id == subject.todo.todo_id:
            nearness = THIS_TODO
        elif todo_id in subject.lineage:
            nearness = DEPENDENCY
        elif run.created_at >= subject.recently:
            nearness = OTHER_WORK
        else:
            nearness = UNRELATED
        words = {
            "Decision": reward.get("decision"),
            "Why": reward.get("reason_summary"),
            "Follow-up": reward.get("follow_up"),
        }
        if not reward.get("lesson_id"):  # or it is among the lessons, until it is retired
            words["Lesson"] = reward.get("lesson_summary")
        words["Kind of lesson"] = reward.get("lesson_kind")
        about = subject.relation(todo_id)
        giver = f"{person(run.actor)}{day(run.created_at)}"
        source = f"{giver}, gave a {reward['reward']} verdict on a run for {about}"
        ranked.append((nearness, Item(source, _labelled(words), essential=nearness <= DEPENDENCY)))
    advice = "Act on a follow-up if it is part of your work. If it is not, see that it has a todo."
    return _nearest_first("How people rated earlier work", ranked, advice, weight=3)


def _rated_todo(subject: Subject, run_id: str) -> str | None:
    """The todo of a rated run, which format 1 did not copy into the reward."""
    tree = subject.state.view
    for folder in folders(tree, layout.runs_folder(subject.goal.goal_id)):
        todo_ids = tree.memo(folder, _todos_by_run)
        if run_id in todo_ids:
            return todo_ids[run_id]
    return None


def _todos_by_run(tree: Tree, folder: str) -> dict[str, str | None]:
    return {run.run_id: run.todo_id for run in records_in(tree, folder, Run)}


def _peoples_runs(subject: Subject) -> list[Run]:
    """The rewards, and the decisions that came with a follow-up or a command, newest first."""
    found = subject.state.view.memo(layout.runs_folder(subject.goal.goal_id), _spoken_runs)
    runs = (Run.restore(dict(fields)) for fields in found)
    return sorted(runs, key=lambda run: run.created_at, reverse=True)


def _spoken_runs(tree: Tree, folder: str) -> list[dict[str, Any]]:
    found = []
    for run in records_in(tree, folder, Run):
        if run.reward or (run.resume_contract and run.next_action):
            found.append(run.given())
    for name in subfolders_of(tree, folder):
        found += tree.memo(layout.join(folder, name), _spoken_runs)
    return found


def _nearest_first(heading: str, ranked: list[tuple[int, Item]], advice: str, weight: int) -> Section:
    ranked.sort(key=lambda each: each[0])
    places = [nearness for nearness, _ in ranked]
    most = sum(nearness < OTHER_WORK for nearness in places)
    most += min(places.count(OTHER_WORK), MOST_ABOUT_OTHER_WORK)
    return Section(heading, [item for _, item in ranked], advice, weight, most, highlights=True)


def _labelled(words: dict[str, str | None]) -> str:
    return "\n".join(f"{label}: {text}" for label, text in words.items() if text)


def open_gates(subject: Subject) -> Section:
    waiting = [gate for gate in subject.state.gates(subject.goal.goal_id) if gate.status == "open"]
    items = [Item(_asker(subject, gate), gate.question) for gate in _bearing_on_it(subject, waiting)]
    advice = "Nobody has answered these. Leave what they ask about undone, and do not ask them again."
    return Section("Open questions", items, advice, most=MOST_OPEN_GATES)


def _bearing_on_it(subject: Subject, gates: list[Gate]) -> Iterator[Gate]:
    """Those on a kind of action, on the agent or the goal, and on the todo's relatives and dependents."""
    for gate in gates:
        todo = subject.todo
        is_general = not (gate.blocks or gate.blocks_agents) or bool(gate.decision_scopes)
        if todo is None or is_general or subject.agent in gate.blocks_agents:
            yield gate
            continue
        for held in filter(None, map(subject.find, gate.blocks)):
            if held.todo_id in subject.lineage or todo.todo_id in (*waits_for(held), held.parent):
                yield gate
                break


def _asker(subject: Subject, gate: Gate) -> str:
    if gate.asked_by in subject.goal.agents:
        return f"{gate.gate_id}, asked by agent {gate.asked_by}"
    return gate.gate_id
