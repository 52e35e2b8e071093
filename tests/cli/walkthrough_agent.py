"""Stands in for `claude` in the walkthrough, as the page describes it. It runs as a file."""

import json
import sys
import uuid
from pathlib import Path

PLAN = [
    {
        "title": "Write rows as CSV",
        "acceptance": ["to_csv quotes commas and line breaks"],
        "write_scopes": ["export.py"],
    },
    {"title": "Add the --csv option", "depends_on": [0], "write_scopes": ["report.py"]},
    {"title": "Document the export", "write_scopes": ["README.md"]},
]


def send(**event):
    print(json.dumps(event), flush=True)


def act(**part):
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": str(uuid.uuid4()), "model": "claude-sonnet-4-5", "usage": usage, "content": [part]}
    send(type="assistant", message=message)


def read_message():
    line = json.loads(sys.stdin.readline())
    send(type="user", isReplay=True, uuid=line["uuid"])
    return line["message"]["content"]


def write(name, text):
    Path(name).write_text(text)
    act(type="tool_use", id=str(uuid.uuid4()), name="Write", input={"file_path": name})


def finish(kind, summary, **fields):
    result = {"result_kind": kind, "summary": summary, **fields}
    send(type="result", subtype="success", structured_output=result, total_cost_usd=0.4)


def take_turn(prompt):
    _, _, from_todo = prompt.partition("## The todo")
    todo = from_todo.partition("\n## ")[0]
    if "Write rows as CSV" in todo:
        act(type="text", text="I will start with the writer.")
        write("export.py", "def to_csv(rows): ...\n")
        write("export.py", f"import csv\n\nWAS_TOLD = {'csv module' in read_message()}\n")
        finish("validated_completion", "Added to_csv.")
    elif "Add the --csv option" in todo and "Yes, with the column names" not in prompt:
        finish("user_action_required", "I need a decision.", question="Should the file have a header row?")
    elif "Add the --csv option" in todo:
        write("report.py", "HEADER = True\n")
        finish("validated_completion", "Added --csv, with a header row.")
    elif "Document the export" in todo and "Show an example" in prompt:
        write("README.md", "# Project\n\nExport with `report --csv > out.csv`.\n")
        finish("validated_completion", "Added an example.")
    elif "Document the export" in todo:
        write("README.md", "# Project\n\nReports can be exported.\n")
        finish("validated_completion", "Described the export in the README.")
    elif Path("export.py").exists():
        finish("validated_completion", "Nothing is left to do.")
    else:
        finish("validated_progress", "Three todos.", todos=PLAN)


if "-p" in sys.argv:
    send(type="system", subtype="init", session_id=str(uuid.uuid4()))
    take_turn(read_message())
