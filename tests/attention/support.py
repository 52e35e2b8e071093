from datetime import UTC, datetime

from loopx import catalog
from loopx.kernel.call import Call
from loopx.session import Session
from tests.support import Project

INBOXES = ("global-summary", "global-gates", "global-todos", "global-risks")
TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4Kb8Nw1Yc6Hd3Fs5Gj0Pa2UeW"
HOME_PATH = "/ho" + "me/mallory/keys"


def started(path, *agents, goal="g"):
    project = Project.create(path)
    add_goal(project, goal, *agents)
    return project


def add_goal(project, goal, *agents):
    flags = [word for agent in agents for word in ("--agent", agent)]
    project.ok("bootstrap", "--goal-id", goal, "--objective", "Ship it", "--no-hooks", *flags)


def gate(project, question, *flags):
    return project.ok("gate", "open", question, *flags)["gate"]["gate_id"]


def plant(project, files):
    """Commit files to the state with plain git."""
    with project.by_hand() as folder:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)


def ids(rows, key="todo_id"):
    return [row[key] for row in rows]


def run_at(now, project, name, agent=None, **values):
    """An operation, with the clock set."""
    session = Session(Call(project=str(project.path), agent_id=agent), clock=lambda: now or datetime.now(UTC))
    operation = catalog.find(name)
    return session.run(operation, operation.request_type(**values))
