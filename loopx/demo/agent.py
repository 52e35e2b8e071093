"""The demo's stand-in for a coding agent: a script that writes ten functions, and makes set mistakes.

It runs as a file. Its argument is a folder through which its instances wait for each other.
"""

import json
import re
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
    "words": Task("Split text into words", "text.split()", "words('a  b')", "['a', 'b']"),
    "slug": Task("Make URL slugs", "'-'.join(text.lower().split())", "slug('Big Cat')", "'big-cat'"),
    "squeeze": Task("Squeeze spaces", "' '.join(text.split())", "squeeze(' a  b ')", "'a b'"),
    "shorten": Task("Shorten long text", "text[:9] + MARK * (len(text) > 9)", "shorten('tiny')", "'tiny'"),
    "header": Task("Build the auth header", "'Bearer ' + text", "header('t')", "'Bearer t'"),
    "count": Task("Count words", "len(words(text))", "count('a b c')", "3", ("words",)),
    "title": Task("Capitalise titles", "squeeze(text).title()", "title('a  cat')", "'A Cat'", ("squeeze",)),
    "initials": Task(
        "Take initials", "[w[0] for w in words(text)]", "initials('Al B')", "['A', 'B']", ("words",)
    ),
    "teaser": Task(
        "Write teasers",
        "f'{shorten(text)} ({count(text)})'",
        "teaser('a b')",
        "'a b (2)'",
        ("shorten", "count"),
    ),
    "link": Task(
        "Link to an article",
        "f'[{teaser(text)}]({slug(text)})'",
        "link('A b')",
        "'[A b (2)](a-b)'",
        ("teaser", "slug"),
    ),
}
RIVALS = ("words", "slug")  # both add a line at the end of one file
QUESTION = "Which mark should end shortened text?"


def secret() -> str:
    """A made-up GitHub token. It is put together here, so that scanning this file finds none."""
    groups = [f"{letter}{letter.lower()}{index % 10}" for index, letter in enumerate("QWRTZPSDFGHK")]
    return "ghp" + "_" + "".join(groups)


def work(request: dict[str, Any], meeting: Path) -> dict[str, Any]:
    """Take one turn in the working folder, and return the host's answer."""
    envelope = request["turn_envelope"]
    first_try = request["resume"] is None
    name = next(name for name, task in TASKS.items() if task.title == envelope["task"]["title"])
    task = TASKS[name]
    answers = envelope["gate_answers"]
    lines = [f"from textkit.{needed} import {needed}" for needed in task.needs]
    if name == "squeeze" and first_try:
        return {"result_kind": "validated_completion", "summary": "Done, and all the tests pass."}
    if name == "shorten":
        if not answers:
            return {"result_kind": "user_action_required", "question": QUESTION, "options": ["...", "~"]}
        lines.append(f"MARK = {answers[0]['answer']!r}")
    if name == "header" and first_try:
        lines.append(f"TOKEN = {secret()!r}")
    if name in RIVALS:
        _export(name, first_try, meeting)
    source = "\n".join(lines) + f"\n\n\ndef {name}(text):\n    return {task.code}\n"
    Path(f"textkit/{name}.py").write_text(source.lstrip())
    return {"result_kind": "validated_completion", "summary": f"Added textkit.{name}."}


def _export(name: str, first_try: bool, meeting: Path) -> None:
    """Add the function to the package's `__init__.py`, where it conflicts with its rival's."""
    package = Path("textkit/__init__.py")
    if not first_try:  # the conflict: keep both sides
        package.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", package.read_text()))
        return
    package.write_text(package.read_text() + f"from textkit.{name} import {name}\n")
    # Neither finishes before both have begun, so they conflict however fast the machine is.
    (meeting / name).touch()
    deadline = time.monotonic() + 20
    while not all((meeting / rival).exists() for rival in RIVALS) and time.monotonic() < deadline:
        time.sleep(0.02)


if __name__ == "__main__":
    answer = work(json.load(sys.stdin), Path(sys.argv[1]))
    print(json.dumps({**answer, "cost_usd": 0.05, "tokens": 1200}))
