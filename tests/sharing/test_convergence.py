import json
import random

import pytest

from tests.sharing.support import sync, todos, tree
from tests.support import FULL


class History:
    """Random edits, and which of them must still be found at the end.

    Every value is unique. One is excused only when a clone that could see it wrote over it.
    """

    def __init__(self, seed, ids):
        self.random, self.ids, self.step = random.Random(seed), ids, 0
        self.owed = set()
        self.closed, self.reopened, self.removed = set(), set(), set()

    def edit(self, clone):
        self.step += 1
        word, known = f"w{self.step}w", todos(clone)
        todo, other = (self.random.choice([each for each in self.ids if each in known]) for _ in range(2))
        kind = self.random.choice(self.KINDS)
        if kind == "complete":
            clone.run("sync")  # it writes over what the remote has, so we must see that too
        before = clone.show(todo)
        update = ("todo", "update", todo)
        label = self.random.choice(before.get("labels") or ["none"])
        command = {
            "add": ("todo", "add", word),
            "title": (*update, "--title", word),
            "description": (*update, "--description", word),
            "note": (*update, "--note", word),
            "label": (*update, "--label", word),
            "unlabel": (*update, "--unset", f"labels={label}"),
            "depend": (*update, "--depends-on", other),
            "parent": (*update, "--parent", other),
            "block": ("todo", "block", todo, "--reason", word),
            "cancel": ("todo", "cancel", todo, "--reason", word),
            "reopen": ("todo", "reopen", todo),
            "lease": ("task-lease", "acquire", todo, "--agent-id", "a"),
            "complete": ("todo", "complete", todo, "--evidence", word),
            "run": ("refresh-state", "--summary", word),
        }[kind]
        answer = clone.run("--format", "json", *command).json
        if answer["ok"] and answer["changed"]:
            self.owe(kind, answer, word, before, label, other)

    KINDS = (
        *("add", "title", "title", "description", "note", "label", "label", "unlabel", "depend", "depend"),
        *("parent", "block", "cancel", "reopen", "lease", "complete", "run"),
    )

    def owe(self, kind, answer, word, before, label, other):
        todo = before["todo_id"]
        overwritten = {"title": "title", "description": "description"}.get(kind)
        self.owed.discard(before.get(overwritten))
        if kind in ("block", "cancel", "reopen", "complete"):
            self.owed -= {before.get("reason"), before.get("evidence") if kind == "complete" else None}
            (self.reopened if kind == "reopen" else self.closed if kind != "block" else set()).add(todo)
        if kind == "add":
            self.ids.append(answer["todo"]["todo_id"])
        if kind == "unlabel":
            self.owed.discard(label)
            self.removed.add(label)
        elif kind == "depend":
            self.owed.add((todo, other))
        elif kind not in ("parent", "reopen", "lease"):
            self.owed.add(word)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(40 if FULL else 2))
def test_random_edits_converge_and_lose_nothing(team, tmp_path, seed):
    history = History(seed, [team.first.add(f"Start {n}") for n in range(3)])
    sync(team.first)
    clones, offline = [team.first, team.join("second"), team.join("third")], set()
    for _ in range(80 if FULL else 45):
        clone, roll = history.random.choice(clones), history.random.random()
        if roll < 0.1:
            offline ^= {clone}
            clone.git("remote", "set-url", "origin", tmp_path / "gone" if clone in offline else team.url)
        elif roll > 0.25:
            history.edit(clone)
        elif clone in offline:
            clone.fails("sync", code=4)
        else:
            sync(clone)
    for clone in offline:
        clone.git("remote", "set-url", "origin", team.url)
    conflicts = sync(*history.random.sample(clones, 3), *clones)["conflicts"]

    one = team.first
    assert len({tree(each) for each in (team.bare, *clones)}) == 1
    final, everything = todos(one), one.git("grep", "-h", "", "loopx/state")
    assert set(final) == set(history.ids)
    for owed in history.owed:
        if isinstance(owed, str):
            assert owed in everything
        else:
            disputed = json.dumps([each["ours"] for each in conflicts if each["todo_id"] == owed[0]])
            assert owed[1] in final[owed[0]]["depends_on"] or owed[1] in disputed
    assert all(final[todo]["status"] in ("done", "cancelled") for todo in history.closed - history.reopened)
    assert not history.removed & {label for todo in final for label in one.show(todo).get("labels") or ()}
    for conflict in conflicts:
        one.ok("conflict", "resolve", conflict["conflict_id"], "--take", "current")
    one.ok("check")
