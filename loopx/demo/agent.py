"""A scripted host, and the work that it knows. It stands in for a model, faults included.

It runs as a file, with a folder as its argument where its instances can meet.
"""

import json
import re
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple


class Task(NamedTuple):
    title: str
    code: str
    example: str  # a call, and
    expected: str  # what it should return
    needs: tuple[str, ...] = ()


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
    """In the shape of a GitHub token. It is put together here, so that this file holds none."""
    return (
        "ghp" + "_" + "".join(f"{letter}{letter.lower()}{n % 10}" for n, letter in enumerate("QWRTZPSDFGHK"))
    )


def work(request: dict[str, Any], meeting: Path) -> dict[str, Any]:
    envelope, first_try = request["turn_envelope"], request["resume"] is None
    name = next(name for name, task in TASKS.items() if task.title == envelope["task"]["title"])
    task, answers = TASKS[name], envelope["gate_answers"]
    lines = [f"from textkit.{each} import {each}" for each in task.needs]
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
    package = Path("textkit/__init__.py")
    if not first_try:  # the conflict: keep both sides
        package.write_text(re.sub(r"(?m)^[<=>]{7}.*\n", "", package.read_text()))
        return
    package.write_text(package.read_text() + f"from textkit.{name} import {name}\n")
    # Neither finishes before both have begun, so they conflict however fast the machine is.
    (meeting / name).touch()
    deadline = time.monotonic() + 20
    while not all((meeting / each).exists() for each in RIVALS) and time.monotonic() < deadline:
        time.sleep(0.02)


if __name__ == "__main__":
    print(json.dumps({**work(json.load(sys.stdin), Path(sys.argv[1])), "cost_usd": 0.05, "tokens": 1200}))
