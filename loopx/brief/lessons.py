"""The sections on what was learned: which of a goal's lessons bear on a turn, the most relevant first."""

from collections import Counter
from math import log

from loopx.brief.document import Item, Section
from loopx.brief.subject import Subject, day, person
from loopx.kernel import memory
from loopx.model import scopes
from loopx.model.lesson import Lesson
from loopx.model.words import terms

MOST_FROM_PEOPLE = 40
MOST_FROM_AGENTS = 15
NEWEST_FROM_AGENTS = 3  # shown even if they share no word with the todo, as how to run the tests may not
LONGEST_QUERY = 4_000
# What these add to a lesson's score. One rare word in common adds about 1.
SAME_WORK = 2.0
SAME_FILES = 2.0


def from_people(subject: Subject) -> Section:
    """Any of them may be a rule for all work, so all count, apart from those about other files."""
    scored = _scored(subject, [lesson for lesson in _active(subject) if lesson.is_a_persons])
    applying = sum(score >= 0 for score, _ in scored)
    items = [_item(subject, lesson, person(lesson.by)) for _, lesson in scored]
    advice = "Follow these, unless a person has since told you otherwise."
    most = min(applying, MOST_FROM_PEOPLE)
    return Section("Lessons and decisions from people", items, advice, 6, most, highlights=True)


def from_agents(subject: Subject) -> Section:
    scored = _scored(subject, [lesson for lesson in _active(subject) if not lesson.is_a_persons])
    related = sum(score > 0 for score, _ in scored)
    newest = min(sum(score == 0 for score, _ in scored), NEWEST_FROM_AGENTS)
    most = min(related + newest, MOST_FROM_AGENTS)
    items = [_item(subject, each, f"Agent {each.agent_id}, in {each.lesson_id}") for _, each in scored]
    advice = "No person has checked these. If one is wrong: `loopx lesson retire ID --reason TEXT`."
    return Section("Lessons from agents", items, advice, 2, most, highlights=True)


def _active(subject: Subject) -> list[Lesson]:
    """Two clones may each have kept the same lesson. A person's copy is the one that counts."""
    by_gist: dict[str, Lesson] = {}
    for lesson in memory.active(subject.state, subject.goal.goal_id):
        by_gist.setdefault(lesson.gist, lesson)
    return list(by_gist.values())


def _scored(subject: Subject, lessons: list[Lesson]) -> list[tuple[float, Lesson]]:
    """The best first, and otherwise in the order given. One that is about other files scores below 0."""
    wanted = terms(_query(subject))
    shared = [terms(lesson.text) & wanted for lesson in lessons]
    frequency = Counter(term for common in shared for term in common)
    rarest = log(1 + len(lessons))
    writable: tuple[str, ...] = ()
    if subject.todo:
        writable = subject.todo.write_scopes
    scored = []
    for lesson, common in zip(lessons, shared, strict=True):
        score = sum(log(1 + len(lessons) / frequency[term]) / rarest for term in sorted(common))
        if lesson.todo_id in subject.lineage:
            score += SAME_WORK
        elif lesson.paths and writable:
            score += SAME_FILES
            if not scopes.overlap(lesson.paths, writable):
                score = -1
        scored.append((score, lesson))
    return sorted(scored, key=lambda each: -each[0])


def _query(subject: Subject) -> str:
    """The words of the work, and of its last failure."""
    todo = subject.todo
    texts: list[str | None] = [subject.goal.objective]
    if todo:
        texts = [todo.title, todo.description, todo.action_kind, *todo.acceptance, *todo.labels]
        texts += scopes.included(todo.write_scopes)
    texts.append((subject.request.get("resume") or {}).get("failure"))
    return "\n".join(text[:LONGEST_QUERY] for text in texts if text)


def _item(subject: Subject, lesson: Lesson, author: str) -> Item:
    source = author
    if lesson.kind == "decision":
        source += f", in a decision{day(lesson.created_at)}"
    if lesson.todo_id in subject.lineage:
        source += f", on {subject.relation(lesson.todo_id)}"
    if lesson.paths:
        source += ", about"
    is_for_this_work = lesson.is_a_persons and lesson.todo_id in subject.lineage
    return Item(source, lesson.text, ", ".join(lesson.paths), essential=is_for_this_work)
