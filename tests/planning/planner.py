"""A scripted planner, and what tests ask about a plan."""

import pytest

from tests.turns.support import Hosts, commit

TODOS = [
    {
        "title": "Write x",
        "acceptance": ["x says ok"],
        "write_scopes": ["x.txt"],
        "validators": ["test -f x.txt"],
    },
    {"title": "Write y", "depends_on": [0], "decision_scopes": ["publish"]},
]


class Agent:
    """A host command whose next results a test sets."""

    def __init__(self, folder):
        self.hosts = Hosts(folder)
        self.script = folder / "script"
        self.command = 'sh "$AGENT_SCRIPT"'
        self.says(todos=TODOS)

    def says(self, script=":", kind="validated_progress", **fields):
        self.script.write_text(self.hosts(script, kind, **{"cost_usd": 0.25, **fields}))

    @property
    def requests(self):
        return self.hosts.requests


@pytest.fixture
def agent(tmp_path, monkeypatch):
    made = Agent(tmp_path / "calls")
    monkeypatch.setenv("AGENT_SCRIPT", str(made.script))
    return made


def ask(project, agent, *words):
    return project.ok("plan", *words, "--host-command", agent.command, "--no-hooks")


@pytest.fixture
def drafted(repo, agent):
    """The repository, with a draft for goal `ship-it`."""
    commit(repo, "Makefile", "test:\n\ttrue\n")
    ask(repo, agent, "Ship it")
    return repo


def titles(result):
    return [todo["title"] for todo in result["todos"]]


def spent(project):
    return project.ok("goal", "show")["quota"]["spent_usd"]


def needs(project):
    return [need["kind"] for need in project.ok("status")["needs"]["items"]]


def untrusted(project):
    return [row["command"] for row in project.ok("trust")["commands"]]


def finish(project):
    for todo in project.ok("todo", "list")["todos"]:
        project.ok("todo", "cancel", todo["todo_id"])
