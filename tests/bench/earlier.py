"""Each everyday command beside an earlier version of loopx, which LOOPX_EARLIER_BIN names."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from tests.bench.measure import LOOPX, Job, alternate, heading, row
from tests.support import Project

COMMANDS = (
    "todo list",
    "todo list --ready",
    "todo show t5",
    "todo add 'Added task {n}'",
    "todo claim --next --agent-id a{n}",
    "status",
    "quota should-run --agent-id a1",
    "global-summary",
    "global-todos",
    "board",
    "history",
    "log",
    "check",
    "scan",
    "scan --history",
)
AGENTS = 40


def project_for(program, path, count):
    """Each version makes its own state, so that neither pays for the other's format."""
    project = Project.create(path)
    env = {"LOOPX_HOME": f"{path}-home"}

    def run(*words, stdin=b""):
        environment = {**os.environ, **env}
        subprocess.run(
            [program, *words], cwd=path, env=environment, input=stdin, check=True, capture_output=True
        )

    library = Path(sysconfig.get_path("stdlib"))
    for package in ("asyncio", "email", "http", "logging", "unittest", "xml"):
        shutil.copytree(library / package, path / package, ignore=shutil.ignore_patterns("__pycache__"))
        project.git("add", ".")
        project.git("commit", "-qm", f"Add {package}")
    run("bootstrap", "--goal-id=g", "--objective=Ship", *(f"--agent=a{n}" for n in range(AGENTS)))
    todos = "".join(json.dumps({"todo_id": f"t{n}", "title": f"Task {n}"}) + "\n" for n in range(count))
    run("todo", "add", "--from", "-", stdin=todos.encode())
    shutil.copy(library / "textwrap.py", path / "staged.py")
    project.git("add", "staged.py")
    return path, env


def compare(scratch):
    earlier = os.environ.get("LOOPX_EARLIER_BIN")
    if not earlier:
        return
    heading("Beside an earlier version, 1,000 open", "Command", "Now, ms", "Earlier, ms", "Change")
    places = {
        LOOPX: project_for(LOOPX, scratch / "now", 1000),
        earlier: project_for(earlier, scratch / "earlier", 1000),
    }
    for command in (*COMMANDS, "the pre-commit hook"):
        jobs = []
        for program, (path, env) in places.items():
            line = "git hook run pre-commit"
            if command in COMMANDS:
                line = f"{program} {command}"
            jobs.append(Job(line, path, env, codes=(0, 1)))
        alternate(*jobs)
        now, before = (job.ms for job in jobs)
        row(command, f"{now:.0f}", f"{before:.0f}", f"{now / before - 1:+.0%}")
