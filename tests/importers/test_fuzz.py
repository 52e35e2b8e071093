"""Seeded fuzzing. Any input gives a result or a message, and what is written reads back the same."""

import copy
import json
import os
import random
from contextlib import suppress

import pytest
from ruamel.yaml import YAML

from loopx.importers import checklist, files
from loopx.store import codec, yamltext
from loopx.store.yamltext import BadText
from tests.importers.test_batch import CHECKLIST
from tests.importers.test_original import STATE

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
PIECES = [
    *" \n\t\r#:-[]{},'\"\\|>&*!%@`?~\0\x1b\x7f\x85\xa0\u2028\ufeffé翻😀",
    *(
        "no",
        "1.10",
        "null",
        "true",
        "---",
        "...",
        ": ",
        " #",
        "- [ ] ",
        "```",
        "<!--",
        "-->",
        "\n\n",
        "\n  ",
        "word",
    ),
]
ODD = [
    None,
    True,
    0,
    -1,
    1e99,
    "",
    " ",
    "x",
    "../x",
    "\0",
    "\ud800",
    "é" * 5000,
    [],
    [[]],
    [None],
    ["a", 1],
    {},
]
ODD += [{"a": {"b": 1}}, [{"a": 1}], {"": ""}]


def noise(rng, most=6):
    return "".join(rng.choices(PIECES, k=rng.randint(0, most)))


def damaged(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + noise(rng, 2) + text[at + rng.choice((0, 0, 1, 8)) :]
    return text


def reshaped(rng, data):
    """The data with one value, at any depth, replaced by an odd one."""
    data = holder = copy.deepcopy(data)
    while True:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list)) or (
            holder is not data and rng.random() < 0.2
        ):
            holder[key] = rng.choice(ODD)
            return data
        holder = holder[key]


def value(rng, depth=0):
    shape = rng.random() if depth < 2 else 1
    if shape < 0.2:
        return [value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    if shape < 0.3:
        return {f"k{noise(rng, 2)}": value(rng, depth + 1) for _ in range(rng.randint(0, 2))}
    return noise(rng)


def test_yaml_that_is_dumped_reads_back_here_and_in_another_parser():
    rng, other = random.Random(1), YAML(typ="safe")
    for _ in range(1500 * ROUNDS):
        data = {key: value(rng) for key in "abc"}
        text = yamltext.dump(data)
        assert yamltext.parse(text)[0] == data
        assert other.load(text) == data


BY_HAND = """\
# Why this matters
Title: "翻译 😀"   # keep it short
labels: [x, no]

depends-on:
  - a  # first
  - b
description: >
  Folded
  words
mine: {deep: [1.10, area:api]}
reason:
"""


def said(data):
    """An empty list and no key say the same."""
    return {key: each for key, each in json.loads(json.dumps(data)).items() if each != []}


@pytest.mark.slow
def test_a_patch_changes_only_what_it_means_to():
    rng = random.Random(2)
    for _ in range(400 * ROUNDS):
        text = BY_HAND if rng.random() < 0.5 else yamltext.dump({"title": noise(rng), "reason": noise(rng)})
        read = {
            yamltext.field_name(key): each
            for key, each in yamltext.parse(text)[0].items()
            if each is not None
        }
        old = {
            key: tuple(each) if isinstance(each, list) else each
            for key, each in read.items()
            if key != "mine"
        }
        new = dict(old)
        for key in rng.sample(["title", "labels", "depends_on", "description", "reason", "added"], 2):
            listed = key in ("labels", "depends_on")
            new[key] = (*old.get(key, ())[rng.randint(0, 1) :], noise(rng)) if listed else noise(rng)
            if rng.random() < 0.2:
                del new[key]
        patched = yamltext.patch(text, old, new, keep_style=True)
        again = {
            yamltext.field_name(key): each
            for key, each in yamltext.parse(patched)[0].items()
            if each is not None
        }
        assert again.pop("mine", None) == read.get("mine")
        assert said(again) == said(new), patched
        assert patched.startswith("# Why") == text.startswith("# Why")


@pytest.mark.slow
def test_a_damaged_record_is_read_or_named_unreadable():
    rng, kinds = random.Random(3), set()
    for _ in range(3000 * ROUNDS):
        kinds.add(type(codec.decode("goals/g/todos/00/t.yaml", damaged(rng, BY_HAND).encode())).__name__)
    assert kinds == {"Todo", "Unreadable"}


@pytest.mark.parametrize(
    "text",
    [
        "a: &a [x, x]\n"
        + "".join(f"{chr(98 + n)}: &{chr(98 + n)} [*{chr(97 + n)}, *{chr(97 + n)}]\n" for n in range(25)),
        "title: " + "[" * 1_000_000,
        "title: " + "x" * (codec.MAX_BYTES + 1),
    ],
    ids=["aliases", "nesting", "size"],
)
def test_a_record_past_a_limit_is_unreadable(text):
    cause = codec.decode("goals/g/todos/00/t.yaml", text.encode()).cause
    assert "limit" in cause or "aliases" in cause


def test_json_objects_and_their_lines_survive_any_spacing():
    rng = random.Random(4)
    for _ in range(500 * ROUNDS):
        text, expected = "", []
        for _ in range(rng.randint(0, 4)):
            text += rng.choice(("\n", "\n\n \n", "\ufeff", ",\n"))
            expected.append((text.count("\n") + 1, {"a": value(rng)}))
            text += json.dumps(expected[-1][1], indent=rng.choice((None, 2)), ensure_ascii=False)
        assert list(files.json_objects(text)) == expected
        with suppress(BadText):
            list(files.json_objects(damaged(rng, text)))


def test_any_tree_written_as_a_checklist_reads_back():
    rng = random.Random(5)
    for _ in range(500 * ROUNDS):
        unit, lines, parents, trail = rng.choice(("  ", "    ", "\t")), [], [], []
        for number in range(rng.randint(1, 12)):
            del trail[rng.randint(0, len(trail)) :]
            parents.append(trail[-1] if trail else None)
            lines.append(
                f"{unit * len(trail)}{rng.choice('-*+')} [{rng.choice(' xX')}] {number}"
                + "\n" * rng.randint(0, 1)
            )
            trail.append(str(number))
        assert [
            item.parent and item.parent.text for item in checklist.parse("\n".join(lines)).items
        ] == parents


def test_every_line_of_a_damaged_checklist_is_in_one_item_or_outside():
    rng = random.Random(7)
    for _ in range(500 * ROUNDS):
        with suppress(BadText):
            text = damaged(rng, CHECKLIST).replace("\r", "\n")
            outline = checklist.parse(text)
            items, outside = outline.items, outline.outside
            seen = [line for item in items for line in item.lines]
            seen += [line + at for line, block in outside.items() for at in range(block.count("\n") + 1)]
            assert len(seen) == len(set(seen))
            assert set(seen) >= {line for line, words in enumerate(text.split("\n"), 1) if words.strip()}


BEADS = [
    {
        "id": "a",
        "title": "A",
        "status": "open",
        "priority": 1,
        "issue_type": "bug",
        "labels": ["x"],
        "notes": "n",
        "created_at": "2025-01-01",
        "updated_at": "2025-01-01",
        "defer_until": "2025-01-01",
        "owner": "o",
        "comments": [{"author": "x", "text": "t", "created_at": "2025-01-01"}],
        "dependencies": [{"depends_on_id": "x", "type": "blocks"}],
    },
    {"id": "x", "title": "X", "parent": "a"},
]
BATCH = [
    {
        "id": "a",
        "title": "A",
        "labels": ["x"],
        "notes": [{"text": "n"}],
        "imported": {"a": "b"},
        "exported": 1,
    }
]
TASK = """\
---
id: T-1
title: A
status: To Do
labels:
  - x
dependencies: [T-1.2]
created_date: 2025-01-01
---
Text"""
GOAL = {
    "id": "shop",
    "repo": "/old",
    "state_file": "STATE.md",
    "status": "active",
    "coordination": {"registered_agents": ["al"], "write_scope": ["src/**"]},
    "authority_sources": [{"id": "doc", "path": "README.md", "freshness": "current"}],
    "quota": {"compute": 1, "window_hours": 24, "slot_minutes": 1},
}
RUN = {
    "generated_at": "2025-01-01",
    "classification": "quota_slot_spent",
    "json_path": "a.json",
    "todo_id": "cart",
    "delivery_outcome": "outcome_gap",
    "quota_event": {"slots": 1},
    "human_reward": {"reward": "positive", "lesson": {"kind": "route"}},
    "operator_gate": {"gate": "deploy", "decision": "approve"},
}
LEASE = {"todo_id": "cart", "owner": "al", "expires_at": "2025-01-01", "status": "active"}


def original(rng, write):
    parts = {"old/.loopx/registry.json": {"common_runtime_root": "../run", "goals": [GOAL]}}
    parts |= {"run/goals/shop/runs/index.jsonl": RUN, "run/goals/shop/task-leases/cart.json": LEASE}
    for path, data in reshaped(rng, parts).items():
        write([data], path)
    write(damaged(rng, STATE), "old/STATE.md")
    return "import", "loopx", "../old"


INPUTS = {
    "batch": lambda rng, write: ("todo", "add", "--from", write(reshaped(rng, BATCH))),
    "checklist": lambda rng, write: ("todo", "add", "--from", write(damaged(rng, CHECKLIST), "plan.md")),
    "beads": lambda rng, write: ("import", "beads", write(reshaped(rng, BEADS))),
    "backlog": lambda rng, write: (
        "import",
        "backlog-md",
        write(damaged(rng, TASK), "old/tasks/t.md").parents[1],
    ),
    "original": original,
}


@pytest.mark.parametrize("kind", INPUTS)
def test_damaged_input_gives_a_result_or_a_message(goal, write, kind):
    rng, codes = random.Random(6), set()
    for _ in range(80 * ROUNDS):
        ran = goal.run("--format", "json", *INPUTS[kind](rng, write), "--dry-run")
        assert ran.code == 0 or ran.json["error"]["code"] in ("invalid_input", "invalid_value"), ran.out
        codes.add(ran.code)
    assert 0 in codes
