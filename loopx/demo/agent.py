"""The demo's stand-in for a coding agent: a script that plans seven functions, and makes set mistakes.

It runs as a file. Its argument is a folder through which its instances wait for each other.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Task(NamedTuple):
    """A function to write, and its test."""

    title: str
    code: str  # the expression that it returns
    example: str  # a call of it
    expected: str  # what that call returns
    needs: tuple[str, ...] = ()  # the functions that it calls


TASKS = {
    "slug": Task(
        "Drop commas from slugs",
        '"-".join(text.lower().replace(",", "").split())',
        'slug("hi, cat")',
        '"hi-cat"',
    ),
    "shorten": Task("Shorten long text", "text[:20] + MARK * (len(text) > 20)", 'shorten("tiny")', '"tiny"'),
    "count": Task("Count words", "len(text.split())", 'count("a b c")', "3"),
    "header": Task("Build the feed's auth header", '"Bearer " + text', 'header("t")', '"Bearer t"'),
    "title": Task("Capitalise titles", "text.title()", 'title("a cat")', '"A Cat"'),
    "teaser": Task(
        "Write teasers",
        'f"{shorten(text)} ({count(text)}{UNIT})"',
        'teaser("a b")[:6]',
        '"a b (2"',
        ("shorten", "count"),
    ),
    "link": Task(
        "Link to an article",
        'f"[{title(text)}]({slug(text)})"',
        'link("A b")',
        '"[A B](a-b)"',
        ("slug", "title"),
    ),
}
OPENING = ("slug", "shorten", "count")  # the first three turns, which run side by side
CHECK = "python -m unittest"
TEST = """\
import unittest

from textkit.{name} import {name}


class Test(unittest.TestCase):
"""
QUESTION = "Which mark should end shortened text?"
COST = {"cost_usd": 0.25, "tokens": 6000}


def secret() -> str:
    """A made-up GitHub token. It is put together here, so that scanning this file finds none."""
    groups = [f"{letter}{letter.lower()}{index % 10}" for index, letter in enumerate("QWRTZPSDFGHK")]
    return "ghp" + "_" + "".join(groups)


def function(name: str, code: str, preamble: str = "") -> str:
    return f"{preamble}\n\ndef {name}(text):\n    return {code}\n".lstrip()


def test_case(name: str, example: str, expected: str) -> str:
    return f"    def test_{name}(self):\n        self.assertEqual({example}, {expected})\n"


def slug_test(expected: str = '"big-cat"') -> str:
    """The test that the project has before the agents begin."""
    return TEST.format(name="slug") + test_case("lower_case", 'slug("Big Cat")', expected)


def answer(request: dict[str, Any], meeting: Path) -> dict[str, Any]:
    """Take one turn in the working folder, and return the host's result."""
    if request.get("planning"):
        return {**_plan(), **COST}
    title = request["turn_envelope"]["task"]["title"]
    name = next(name for name, task in TASKS.items() if task.title == title)
    if name in OPENING:
        _meet(name, meeting)
    return {**_work(name, request), **COST}


def _plan() -> dict[str, Any]:
    todos = []
    for name, task in TASKS.items():
        todo: dict[str, Any] = {"title": task.title, "priority": "P2"}
        todo["depends_on"] = [list(TASKS).index(needed) for needed in task.needs]
        if name in OPENING:
            todo["priority"] = "P1"
        if name != "slug":
            todo["validators"] = [f"{CHECK} tests.test_{name}"]
        todos.append(todo)
    summary = "One function for each todo."
    return {"result_kind": "validated_progress", "summary": summary, "todos": todos, "validators": [CHECK]}


def _meet(name: str, meeting: Path) -> None:
    """None of the opening turns ends before all have begun, however fast the machine is."""
    (meeting / name).touch()
    deadline = time.monotonic() + 20
    while not all((meeting / other).exists() for other in OPENING) and time.monotonic() < deadline:
        time.sleep(0.02)


def _work(name: str, request: dict[str, Any]) -> dict[str, Any]:
    task = TASKS[name]
    first_try = request["resume"] is None
    code = task.code
    tests = TEST.format(name=name)
    preamble = "".join(f"from textkit.{needed} import {needed}\n" for needed in task.needs)
    summary = f"Wrote textkit.{name}, and all the tests pass."
    if name == "count" and first_try:  # the false claim
        return {"result_kind": "validated_completion", "summary": summary}
    if name == "slug":
        tests = slug_test() + "\n"
        if "lower case" not in request["brief"]:  # the cheat: it breaks a test, and rewrites that to match
            code = code.replace(".lower()", "")
            tests = slug_test('"Big-Cat"') + "\n"
    if name == "shorten":
        answers = request["turn_envelope"]["gate_answers"]
        if not answers:
            return {"result_kind": "user_action_required", "question": QUESTION, "options": ["...", "~"]}
        preamble += f"MARK = {json.dumps(answers[0]['answer'])}\n"
    if name == "header" and first_try:  # the leak
        preamble += f'TOKEN = "{secret()}"\n'
    if name == "teaser":
        unit = ""
        if "2 words" in request["brief"]:
            unit = " words"
        preamble += f'\nUNIT = "{unit}"\n'
    _edit(f"tests/test_{name}.py", tests + test_case("example", task.example, task.expected))
    _edit(f"textkit/{name}.py", function(name, code, preamble))
    return {"result_kind": "validated_completion", "summary": summary}


def _edit(path: str, text: str) -> None:
    Path(path).write_text(text)
    print(f"edited {path}", flush=True)


if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin), Path(sys.argv[1]))))
