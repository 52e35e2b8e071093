"""What search and the brief cost in a goal with a long history."""

import random
import statistics
import time

from loopx.kernel.call import Call
from loopx.model.lesson import Lesson
from loopx.session import Session
from loopx.turns import prompt
from tests.bench import fixtures
from tests.bench.measure import LOOPX, Job, alternate, heading, row, verdict

QUERIES = {
    "a rare word": "31415",
    "a word in every record": "task",
    "two words in half of them": "closed task",
    "an id": "old-31415",
    "the start of a word": "clos",
    "nothing": "zebra",
}
WORDS = "billing login search upload theme cache email queue report audit"


def remembering(path):
    """50,000 closed todos, 50,000 runs and 1,000 lessons, and a todo `next` that builds on two of them."""
    project = fixtures.aged(path, commits=5_000)
    chance = random.Random(1)
    lessons = [
        Lesson(
            goal_id="g",
            lesson_id=f"lesson-{n}",
            text=f"Take care with {' and '.join(chance.sample(WORDS.split(), 3))}, as case {n} showed.",
            agent_id=chance.choice([None, "agent1"]),
        )
        for n in range(1_000)
    ]
    fixtures.commit_records(project, lessons)
    fixtures.add_lines(
        project, [{"todo_id": "next", "title": "Cache the report", "depends_on": ["old-1", "old-2"]}]
    )
    return project


def search(project):
    def job(words, **options):
        return Job(f"{LOOPX} --format json {words}", project.path, **options)

    def write():
        project.ok("refresh-state", "--summary", "One more task.")

    heading("Search, 100,000 records", "For", "ms", "status, ms", "Ratio", "At most", "CPU ratio")
    job("status").once()
    first = job("search task")
    first.once()
    pairs = {name: (job(f"search '{query}'"), job("status")) for name, query in QUERIES.items()}
    pairs["a word in every record, after a write"] = (
        job("search task", before=write),
        job("status", before=write),
    )
    for name, (ours, status) in pairs.items():
        alternate(ours, status)
        ratio = ours.ms / status.ms
        cpu = statistics.median(ours.cpu) / statistics.median(status.cpu)
        row(
            name,
            f"{ours.ms:.0f}",
            f"{status.ms:.0f}",
            f"{ratio:.2f}x",
            verdict("2x", ratio <= 2),
            f"{cpu:.2f}x",
        )
    (index,) = (project.path / ".git/loopx/cache").glob("*.search")
    print(
        f"\nThe first search builds the index: {first.ms / 1000:.1f} s, {first.cpu[0]:.1f} s of CPU, "
        f"{index.stat().st_size / 1e6:.0f} MB."
    )


def brief(project):
    heading("The brief, 50,000 closed todos and 1,000 lessons", "Turn", "CPU, ms", "Bytes")
    for name in ("The first in a clone", "The first of a run"):
        session = Session(Call(project=str(project.path), agent_id="agent1"))
        row(name, *_timed_brief(session))
    project.ok("refresh-state", "--summary", "A turn has ended.")
    row("A later one", *_timed_brief(session))


def _timed_brief(session):
    request = {"instruction": "Do it.", "turn_envelope": {"action": {"kind": "deliver"}}}
    context = session.context()
    start = time.process_time()
    prompt.add_brief(request, context, context.goal(), "next", "appendix.md")
    seconds = time.process_time() - start
    session.store.cache.flush()
    return f"{seconds * 1000:.0f}", len(prompt.closed(request).encode())
