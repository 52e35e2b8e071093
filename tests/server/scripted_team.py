"""A host command that plans a CSV export and builds it, and does as its brief says.

Its argument is a folder. The turn on the command line goes on until that holds a file called `go`.
"""

import json
import sys
import time
from pathlib import Path

EXPORT = '''"""Write rows as CSV."""

import csv


def export(rows, file, delimiter=","):
    writer = csv.DictWriter(file, fieldnames=list(rows[0]), delimiter=delimiter)
{header}    # One row at a time, so that a large table needs little memory.
    for row in rows:
        writer.writerow(row)
    return len(rows)
'''
PLAN = [
    {
        "title": "Write the exporter",
        "description": "Use the standard `csv` module.\n\n- Stream the rows\n- **Do not** buffer the table",
        "acceptance": ["Every row is written", "The delimiter can be chosen"],
        "write_scopes": ["export.py"],
    },
    {"title": "Add the command", "depends_on": [0], "validators": ["test -f command.py"]},
    {"title": "Add a spreadsheet format", "validators": ["test -f sheet.py"]},
]
DOCUMENT = {"title": "Document it", "depends_on": [1], "validators": ["grep -q export README.md"]}
QUESTION = "Where does the guide go?"
PLACES = ["In the README", "On its own page"]


def plan(brief):
    todos = PLAN
    if "document" in brief.lower():
        todos = [*PLAN, DOCUMENT]
    return {"result_kind": "validated_progress", "summary": "Planned it.", "todos": todos}


def build(title, brief):
    if "exporter" in title:
        header = "    writer.writeheader()\n" * ("header row" in brief)
        Path("export.py").write_text(EXPORT.format(header=header))
    elif "command" in title:
        print("Reading export.py", flush=True)
        while not Path(sys.argv[1], "go").exists():
            time.sleep(0.05)
        Path("command.py").write_text(f"QUIET = {'--quiet' in brief}\n")
    elif "spreadsheet" in title:
        Path("sheet.py").write_text("raise NotImplementedError\n")
    elif "Keep it short." not in brief:
        return {
            "result_kind": "user_action_required",
            "summary": QUESTION,
            "question": QUESTION,
            "options": PLACES,
        }
    else:
        Path("README.md").write_text("# Project\n\nRun `export` for a CSV file.\n")
    return {"result_kind": "validated_completion", "summary": f"{title}: **done**, and all tests pass."}


request = json.loads(sys.stdin.readline())
todo = request["turn_envelope"]["action"]["selected_todo"]
if todo:
    result = build(todo["title"], request["brief"])
else:
    result = plan(request["brief"])
print(json.dumps({**result, "cost_usd": 0.25}))
