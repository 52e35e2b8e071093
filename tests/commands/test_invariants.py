"""Random command sequences, seeded. After each command the state is read with the cache and without."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from loopx import catalog
from loopx.errors import LoopxError
from loopx.git import Repo
from loopx.kernel.call import Call
from loopx.kernel.eligibility import Eligibility
from loopx.kernel.graph import cycles
from loopx.kernel.tree import walk
from loopx.kernel.verdict import verdict
from loopx.model import scopes
from loopx.model.record import Record
from loopx.session import Session
from loopx.store.cache import Cache
from loopx.store.store import Store
from tests.support import size

TEXTS = [
    "plain",
    "no",
    "1.10",
    "a: b # c",
    "两行\n第二行\n",
    " lead\n\ttab \n\n",
    "'\"\\",
    "😀\x1b[31m",
    "- x",
    "---\n...",
    "null",
]
SCOPES = [(), ("src/**",), ("src/a.py",), ("docs/**",)]


class Machine:
    def __init__(self, project, seed):
        self.repo = Repo.require(str(project.path))
        self.chance = random.Random(seed)
        self.now = datetime.now(UTC) - timedelta(days=1)  # `check` reports times in the future
        self.todos, self.gates = [], []
        self.changes = 0

    def session(self, agent=None, cached=True):
        store = Store(self.repo)
        if not cached:
            store.cache = Cache("/dev/null/no-cache")
        return Session(Call(agent_id=agent), store, clock=lambda: self.now)

    def command(self):
        pick = self.chance.choice
        if len(self.todos) < 3:
            return "todo add", {"title": pick(TEXTS)}
        todo, other, text = pick(self.todos[-6:]), pick(self.todos), pick(TEXTS)
        gate = pick(self.gates[-3:] or ["none"])
        added = [{}, {"depends_on": (other,)}, {"excluded_agents": ("a",)}, {"decision_scopes": ("prod",)}]
        asked = [{"blocks": (todo,)}, {"blocks_agents": ("b",)}, {"decision_scopes": ("prod",)}]
        return pick(
            [
                *[
                    (
                        "todo add",
                        {
                            "title": text,
                            "description": pick(TEXTS),
                            "write_scopes": pick(SCOPES),
                            **pick(added),
                        },
                    )
                ]
                * 3,
                *[("todo claim", {"todo_id": todo}), ("todo claim", {"next": True})] * 2,
                *[("todo complete", {"todo_id": todo, "evidence": text, "no_follow_up": pick([True, False])})]
                * 3,
                (
                    "todo update",
                    {"todo_id": todo, **pick([{"title": text}, {"note": text}, {"depends_on": (other,)}])},
                ),
                *(
                    (f"todo {verb}", {"todo_id": todo, "reason": text})
                    for verb in ("release", "block", "reopen", "cancel")
                ),
                ("todo defer", {"todo_id": todo, "resume_when": f"todo_done:{other}"}),
                ("todo supersede", {"todo_id": todo, "by": pick([None, other])}),
                *[("task-lease acquire", {"todo_id": todo, "ttl": "10m", "write_scopes": pick(SCOPES)})] * 2,
                *((f"task-lease {verb}", {"todo_id": todo}) for verb in ("renew", "release")),
                ("task-lease transfer", {"todo_id": todo, "to": pick("ab")}),
                ("gate open", {"question": text, **pick(asked)}),
                *(
                    (f"gate {verb}", {"gate_id": gate, "answer": text})
                    for verb in ("approve", "approve", "reject", "defer")
                ),
                ("gate reopen", {"gate_id": gate}),
                ("quota spend-slot", {"slots": pick([1, 2]), "cost_usd": pick([0, 0.1])}),
                ("quota void-slot", {}),
                ("refresh-state", {"summary": text, "next_action": pick(TEXTS)}),
            ]
        )

    def step(self):
        self.now += timedelta(seconds=self.chance.choice([1, 1, 30, 400]))
        name, values = self.command()
        agent = self.chance.choice(
            [None, None, "a"] if name.startswith("gate") else ["a", "b", "a", "b", None]
        )
        before = self.session().context()
        operation = catalog.find(name)
        try:
            result = self.session(agent).run(operation, operation.request_type(**values))
        except LoopxError as error:
            assert error.exit_code != 4, error.message
            result = error.payload()
        after = self.session().context()
        parent = (
            self.repo.git("rev-parse", f"{after.state.revision}^")
            if result.get("changed")
            else after.state.revision
        )
        assert parent == before.state.revision, "one commit for a change, and none otherwise"
        self.changes += bool(result.get("changed"))
        self.todos += [
            each["todo_id"]
            for each in (result.get("todo"), result.get("successor"))
            if each and each["todo_id"] not in self.todos
        ]
        self.gates += [result["gate"]["gate_id"]] if name == "gate open" and result["ok"] else []
        if name in ("todo claim", "task-lease acquire", "todo complete") and agent and result.get("changed"):
            self.check_it_was_allowed(before, name, agent, result["todo"]["todo_id"])
        self.check(after)

    def check_it_was_allowed(self, before, name, agent, todo_id):
        todo, facts = before.todo(todo_id), Eligibility(before, before.goal())
        assert todo.status == "open" and agent not in todo.excluded_agents
        assert not any(gate.covers(todo) or agent in gate.blocks_agents for gate in facts.gates)
        assert all(
            before.todo(each).status == "done" or before.todo(each).superseded_by for each in todo.depends_on
        )
        lease = facts.leases.get(todo_id)
        lapsed = lease and not lease.released and not lease.live(before.time)
        assert todo.claimed_by == agent or (name != "todo complete" and (todo.claimed_by is None or lapsed))

    def check(self, scope):
        uncached = self.session(cached=False).context()
        records = [
            {each.path: each for each in walk(one.state.tree, "", Record)} for one in (scope, uncached)
        ]
        assert records[0] == records[1]
        facts, cold = (Eligibility(one, one.goal()) for one in (scope, uncached))
        assert facts.folder_stats == cold.folder_stats
        assert not facts.folder_stats["unreadable"] and not facts.folder_stats["misplaced"]
        assert sum(facts.folder_stats["counts"].values()) - facts.folder_stats["counts"].get(
            "runs", 0
        ) == len(self.todos)
        assert facts.usage["spent_slots"] <= facts.usage["allowed_slots"]
        waits = {todo.todo_id: todo.depends_on for todo in facts.todos}
        assert not list(cycles(waits, lambda node: waits.get(node, ())))
        assert all(todo.claimed_by not in todo.excluded_agents for todo in facts.todos)
        live = [lease for lease in facts.leases.values() if lease.live(scope.time)]
        for lease in live:
            todo = scope.todo(lease.todo_id)
            assert (todo.claimed_by, todo.status) == (lease.owner, "open")
            assert not any(
                o.owner != lease.owner and scopes.overlap(o.write_scopes, lease.write_scopes) for o in live
            )
        for agent in "ab":
            found = verdict(facts, agent)
            assert found == verdict(cold, agent)
            assert found.selected is None or (
                found.selected.claimed_by in (None, agent) and not facts.hold(found.selected, agent)
            )
            assert found.state != "terminal" or not facts.todos


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(size(2, 30)))
def test_invariants_hold_over_random_commands(goal, seed):
    goal.ok("goal", "configure", "--quota-slots", 6, "--quota-window", "30m")
    machine = Machine(goal, seed)
    for _ in range(120):
        machine.step()
    assert machine.changes > 30
    goal.ok("check")
