"""Our times beside the peers': `make bench`. docs/performance.md says how to point it at them.

Arguments choose sections; with none, all run.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from functools import cache, partial
from pathlib import Path

from loopx.host_markers import HOST_MARKERS
from tests.bench import (
    dashboard,
    delivery,
    earlier,
    every_command,
    fixtures,
    memory,
    remote_claims,
    run_memory,
    turn_cost,
    views,
)
from tests.bench.measure import LOOPX, Job, alternate, heading, row, verdict, versus
from tests.support import Project

SCRATCH = Path(tempfile.mkdtemp(prefix="loopx-bench-"))
VERSUS = "Work", "loopx, ms", "Fastest peer", "Its ms", "Ratio", "Target"
INBOXES = "global-summary", "global-gates", "global-todos", "global-risks"


def job(project, words, **options):
    return Job(f"{LOOPX} {words}", project.path, **options)


def own_registry(name):
    os.environ["LOOPX_HOME"] = str(SCRATCH / f"{name}-home")


@cache
def trackers(count):
    found = (
        fixtures.peer("Backlog.md", "BACKLOG_BIN", "backlog-fixture.sh", SCRATCH / f"backlog-{count}", count),
        fixtures.peer("tbd", "TBD_BIN", "tbd-fixture.sh", SCRATCH / f"tbd-{count}", count),
    )
    return {
        work: {**found[0].get(work, {}), **found[1].get(work, {})}
        for work in ("list", "ready", "show", "claim", "add")
    }


def claiming(project):
    todo = project.ok("todo", "list")["todos"][5]["todo_id"]
    release = partial(
        subprocess.run, [LOOPX, "todo", "release", todo], cwd=project.path, check=True, capture_output=True
    )
    return job(project, f"todo claim {todo} --agent-id agent1", before=release)


def todos():
    heading("Todos", *VERSUS)
    for count, reading, writing in ((10, 3.5, 2.2), (1000, 9, 4)):
        project = fixtures.backlog(SCRATCH / f"ours-{count}", count)
        todo = project.ok("todo", "list")["todos"][5]["todo_id"]
        for work, ours, target in (
            ("list", job(project, "todo list"), reading),
            ("ready", job(project, "todo list --ready"), reading),
            ("show", job(project, f"todo show {todo}"), reading),
            ("claim", claiming(project), writing),
            ("add", job(project, "todo add 'Added task'"), writing),
        ):
            versus(f"{work}, {count:,} open", ours, trackers(count)[work], target)


def fleet():
    own_registry("fleet")
    project, peer = fixtures.fleet(SCRATCH / "fleet"), fixtures.original(SCRATCH / "original")
    lines = {
        "status": "status",
        "should-run": "quota should-run --goal-id fleet --agent-id agent-9 --runtime-profile generic_cli",
        **{name: name for name in INBOXES},
        "todo-add": "todo add 'Extra work {n}' --priority P2 --claimed-by agent-9",
    }
    jobs = {work: job(project, f"--format json {line}") for work, line in lines.items()}
    heading("Nine agents", *VERSUS)
    try:
        for work, ours in jobs.items():
            versus(work, ours, peer.get(work, {}), 4 if work == "todo-add" else 8)
    finally:
        if peer:
            subprocess.run([SCRATCH / "original/stop.sh"], check=True, stdout=subprocess.DEVNULL)
    heading("JSON at defaults, nine agents", "Command", "Bytes", "Target")
    for work, most in (("should-run", 2048), ("status", 4096), ("todo-add", 1024)):
        row(work, jobs[work].output, verdict(most, jobs[work].output <= most))


def called(script, project, *flags):
    command = [sys.executable, Path(__file__).with_name(script), project.path, *flags]
    return json.loads(subprocess.check_output(command))


def doors():
    heading("A call over MCP or HTTP, 1,000 open", *VERSUS)
    project = fixtures.backlog(SCRATCH / "doors", 1000)
    for door, found in (
        ("MCP", called("mcp_calls.py", project)),
        ("HTTP", called("http_calls.py", project)),
    ):
        for work, peers in trackers(1000).items():
            versus(f"{work}, {door}", found[work], peers, 10 if work in ("add", "claim") else 20)


def commands():
    every_command.measure(
        {
            "10 open": fixtures.backlog(SCRATCH / "every-small", 10),
            "10,000 open": fixtures.linked(SCRATCH / "every-large", 10_000),
            "long history": fixtures.aged(SCRATCH / "every-old"),
        }
    )


def dashboard_views():
    dashboard.dashboard(SCRATCH / "dashboard")
    own_registry("views")
    views.views(SCRATCH / "views")


def turns():
    turn_cost.turns(SCRATCH / "turns")


def sharing():
    remote_claims.sharing(SCRATCH / "sharing")


def grown(work, large, small, most):
    alternate(large, small)
    ratio, peak = large.ms / small.ms, large.peak_mb()
    row(
        work,
        f"{large.ms:.0f}",
        f"{small.ms:.0f}",
        f"{ratio:.2f}x",
        verdict(f"{most}x", ratio <= most),
        verdict(f"{peak:.0f}", peak <= 150),
        large.output,
    )


def growth():
    heading("Growth", "Work", "ms", "At 10 todos, ms", "Ratio", "At most", "Peak MB", "Bytes out")
    lines = {
        "status": "status",
        "should-run": "quota should-run --agent-id agent1",
        "list": "todo list",
        "add": "todo add x",
    }
    small, large = fixtures.backlog(SCRATCH / "small", 10), fixtures.backlog(SCRATCH / "large", 10_000)
    for work, line in lines.items():
        grown(f"{work}, 10,000 open", *(job(each, f"--format json {line}") for each in (large, small)), 2.5)
    small, large = fixtures.backlog(SCRATCH / "few", 10), fixtures.linked(SCRATCH / "linked", 10_000)
    for work in ("status", "should-run"):
        grown(
            f"{work}, 10,000 linked",
            *(job(each, f"--format json {lines[work]}") for each in (large, small)),
            2.5,
        )
    small, old = fixtures.backlog(SCRATCH / "young", 10), fixtures.aged(SCRATCH / "aged")
    first = job(old, "status")
    first.once()
    for work, line in {**lines, "add with a key": "todo add x --idempotency-key k{n}"}.items():
        grown(f"{work}, long history", *(job(each, f"--format json {line}") for each in (old, small)), 1.3)
    print(f"\nThe first read of the long history, with no cache: {first.ms / 1000:.0f} s.")


def remembering():
    project = memory.remembering(SCRATCH / "remembering")
    memory.search(project)
    memory.brief(project)


def projects():
    heading("Many projects", "Work", "ms", "At 10 todos, ms", "Ratio", "At most", "Peak MB", "Bytes out")
    own_registry("one")
    small, one = fixtures.backlog(SCRATCH / "one", 10), {"LOOPX_HOME": os.environ["LOOPX_HOME"]}
    own_registry("many")
    many = fixtures.portfolio(SCRATCH / "portfolio")
    for name in INBOXES:
        grown(
            f"{name}, 50 projects",
            job(many, f"--format json {name}"),
            job(small, f"--format json {name}", env=one),
            4,
        )


def store():
    heading("The store", "Work", "Measured", "Target")
    origin = fixtures.backlog(SCRATCH / "origin", 1000)
    cold = job(origin.clone(SCRATCH / "fresh"), "status")
    cold.once()
    row(
        "First read in a fresh clone, 1,000 open",
        f"{cold.cpu[0]:.2f} s of CPU",
        verdict("1 s", cold.cpu[0] <= 1),
    )
    add = f"for n in $(seq 8); do {LOOPX} todo add x"
    together, in_turn = Job(f"{add} & done; wait", origin.path), Job(f"{add}; done", origin.path)
    alternate(together, in_turn, runs=5)
    row(
        "8 writers at once, and in turn",
        f"{together.ms:.0f} and {in_turn.ms:.0f} ms",
        verdict("no slower", together.ms <= in_turn.ms),
    )
    before = packed_size(origin)
    for n in range(500):
        origin.add(f"Another task {n}")
    each = (packed_size(origin) - before) / 500
    row("Disk for a write, after `git gc`", f"{each:.0f} bytes", verdict("2 KB", each <= 2048))


def packed_size(project):
    project.git("gc", "-q", "--prune=now")
    return sum(
        file.stat().st_size
        for top in ("objects", "logs")
        for file in (project.path / ".git" / top).rglob("*")
        if file.is_file()
    )


def scanners(gitleaks, kingfisher, cwd):
    found = {
        "gitleaks": (os.environ.get("GITLEAKS_BIN"), gitleaks),
        "kingfisher": (os.environ.get("KINGFISHER_BIN"), kingfisher),
    }
    extra = {"gitleaks": "--no-banner", "kingfisher": "--no-validate --no-update-check"}
    return {
        name: Job(f"{program} {words} {extra[name]}", cwd, codes=(0, 1, 200, 205))
        for name, (program, words) in found.items()
        if program and words
    }


def scanning():
    """The text is Python's own library, which is real code and is on every machine."""
    heading("Scanning", *VERSUS)
    library, project = Path(sysconfig.get_path("stdlib")), Project.create(SCRATCH / "code")
    sources, size = [], 0
    for file in sorted(library.rglob("*.py")):
        if "site-packages" not in file.parts and size < 19_000_000:
            sources.append(file)
            size += file.stat().st_size
            (copy := project.path / file.relative_to(library)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    project.git("add", ".")
    project.git("commit", "-qm", "Add")
    peers = scanners("dir .", "scan . --git-history none", project.path)
    versus(f"a source tree, {size / 1e6:.0f} MB", job(project, "scan", codes=(0, 1)), peers, 2, runs=5)
    project.ok("init")
    shutil.copy(library / "textwrap.py", project.path / "staged.py")
    project.git("add", "staged.py")
    hook = Job(".git/hooks/pre-commit", project.path)
    versus(
        "pre-commit hook, one staged file",
        hook,
        scanners("git --pre-commit --staged", None, project.path),
        1,
        runs=31,
    )
    history = (
        Project(os.environ["LOOPX_BENCH_HISTORY"])
        if "LOOPX_BENCH_HISTORY" in os.environ
        else grow_history(sources)
    )
    commits = int(history.git("rev-list", "--count", "--all"))
    versus(
        f"history, {commits:,} commits",
        job(history, "scan --history", codes=(0, 1)),
        scanners("git .", "scan .", history.path),
        2,
        runs=5,
    )


def grow_history(sources):
    """2,900 commits, each of which adds 20 lines to one of 150 files."""
    project = Project.create(SCRATCH / "history")
    texts = [lines for file in sources if len(lines := file.read_bytes().splitlines(keepends=True)) > 400][
        :150
    ]
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=project.path, stdin=subprocess.PIPE) as git:
        for n in range(2899):
            content = b"".join(texts[n % len(texts)][: 20 * (n // len(texts) + 1)])
            head = fixtures.commit_header("grown", time.time())
            git.stdin.write(
                f"{head}M 100644 inline file{n % len(texts)}.py\ndata {len(content)}\n".encode() + content
            )
    project.git("gc", "-q", "--aggressive")
    return project


def backlogs():
    delivery.against_peers()


def shapes():
    delivery.shapes(SCRATCH)


def real_projects():
    delivery.real_projects(SCRATCH)


def long_run():
    run_memory.measure(SCRATCH / "long-run", turns=3_000)


def versions():
    earlier.compare(SCRATCH)


SECTIONS = {
    each.__name__: each
    for each in (
        backlogs,
        shapes,
        real_projects,
        versions,
        todos,
        fleet,
        doors,
        commands,
        dashboard_views,
        scanning,
        growth,
        remembering,
        projects,
        store,
        turns,
        long_run,
        sharing,
    )
}

if __name__ == "__main__":
    for name in (*HOST_MARKERS, "PYTHONDONTWRITEBYTECODE", "LOOPX_AGENT_ID", "LOOPX_GOAL_ID"):
        os.environ.pop(name, None)
    os.environ["HOME"] = str(SCRATCH)
    (SCRATCH / ".gitconfig").write_text("[user]\nname = dev\nemail = dev@example.com\n[gc]\nauto = 0\n")
    try:
        for name in sys.argv[1:] or SECTIONS:
            own_registry(name)
            SECTIONS[name]()
    finally:
        shutil.rmtree(SCRATCH)
