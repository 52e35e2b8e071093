"""A goal with a scripted host and a scripted validator, for driving the queue through the command line."""

import json
import shlex

from tests.turns.support import WORK, landed, wait_for

# It runs the script for this try of its todo, or the todo's usual one. By default it writes TITLE.txt.
HOST = r"""
request=$(cat)
title=$(printf '%s' "$request" | sed -nE 's/.*"selected_todo": ?\{[^}]*"title": ?"([A-Za-z0-9]*).*/\1/p')
title=${title:-plan}
printf '%s\n' "$request" >> "$RIG/$title.requests"
echo "$title $LOOPX_AGENT_ID" >> "$RIG/turns"
try=$(grep -c . "$RIG/$title.requests")
result='{"result_kind": "validated_completion", "summary": "Did it.", "cost_usd": 0.5}'
if [ -e "$RIG/$title.$try.sh" ]; then . "$RIG/$title.$try.sh"
elif [ -e "$RIG/$title.sh" ]; then . "$RIG/$title.sh"
else echo ok > "$title.txt"
fi
echo; printf '%s\n' "$result"
"""

# It fails if a text file says "bad". While the rig is paused, it waits on any tree that has a text file.
VALIDATOR = r"""
tree=$(git rev-parse 'HEAD^{tree}')
echo "$tree" >> "$RIG/started"
files=$(echo *.txt)
while [ -e "$RIG/paused" ] && [ "$files" != '*.txt' ]; do sleep 0.05; done
. "$RIG/also.sh"
for file in $(grep -ls bad *.txt); do
    echo "E   AssertionError: $file is not ok"
    echo "FAILED tests/test_files.py::test_${file%.txt} - AssertionError"
    exit 1
done
echo "$tree" >> "$RIG/passed"
"""

# In a script, `await NAME` waits until the rig's folder has that file.
PRELUDE = """RIG={folder}
await() {{ n=0; until [ -e "$RIG/$1" ] || [ $n -gt 1200 ]; do n=$((n + 1)); sleep 0.05; done; }}
"""


class Rig:
    """`project` has goal `g`. A todo's title is one word, which names its script and its file."""

    def __init__(self, project, folder):
        self.project = project
        self.folder = folder
        self.ids = {}
        self._processes = []
        folder.mkdir()
        prelude = PRELUDE.format(folder=shlex.quote(str(folder)))
        (folder / "host").write_text(prelude + HOST)
        (folder / "validator").write_text(prelude + VALIDATOR)
        self.validator_also(":")
        self.host = f"sh {folder / 'host'}"
        self.validator = f"sh {folder / 'validator'}"
        self.configure("--validate", self.validator)

    def configure(self, *flags):
        self.project.ok("goal", "configure", *flags)

    def validator_also(self, script):
        (self.folder / "also.sh").write_text(script + "\n")

    def add(self, title, *flags, does=None, first=None):
        """`does` is the host's script for this todo, and `first` replaces it on the first try."""
        self.script(title, does, first)
        self.ids[title] = self.project.add(title, *flags)
        return self.ids[title]

    def add_all(self, *titles):
        for title in titles:
            self.add(title)

    def script(self, title, does=None, first=None):
        if does:
            (self.folder / f"{title}.sh").write_text(does + "\n")
        if first:
            (self.folder / f"{title}.1.sh").write_text(first + "\n")

    def commit(self, files):
        for name, text in files.items():
            path = self.project.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.project.git("add", "-A")
        self.project.git("commit", "-qm", "Edit by hand")

    # Running

    def run(self, *flags):
        return self.project.ok("run", "--host-command", self.host, "--until-idle", *flags)

    def told(self, *flags):
        """What a person who watches the run reads."""
        ran = self.project.run("run", "--host-command", self.host, "--until-idle", *flags)
        assert ran.code == 0, ran.out + ran.err
        return ran.out + ran.err

    def once(self, *flags):
        words = ("turn", "run-once", "--agent-id", "a", "--host-command", self.host, *flags)
        return self.project.run("--format", "json", *words).json

    def start(self, *words):
        process = self.project.spawn(*words, "--host-command", self.host)
        self._processes.append(process)
        return process

    def start_paused(self, *flags, waiting):
        """Start a run, and return once this many submissions wait behind the paused validator."""
        self.touch("paused")
        process = self.start("run", *flags)
        self.wait_for_queue(waiting)
        return process

    def wait_for_queue(self, count):
        def waiting():
            return [row for row in self.work().values() if row["status"] in ("queued", "validating")]

        wait_for(lambda: self._has_taken(count) and len(waiting()) == count, 60)

    def _has_taken(self, count):
        return len(self.lines("turns")) >= count

    def resume(self):
        (self.folder / "paused").unlink()

    def touch(self, name):
        (self.folder / name).touch()

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
            process.stdout.close()
            process.stderr.close()
        (self.folder / "paused").unlink(missing_ok=True)

    # What happened

    def lines(self, name):
        file = self.folder / name
        if not file.exists():
            return []
        return file.read_text().splitlines()

    @property
    def turns(self):
        """The title of each paid turn's todo, in the order in which the hosts started."""
        return [line.split()[0] for line in self.lines("turns")]

    def requests(self, title):
        return [json.loads(line) for line in self.lines(f"{title}.requests")]

    def work(self):
        return {row["title"]: row for row in self.project.ok("work", "list", "--limit", "0")["submissions"]}

    def todo(self, title):
        return self.project.show(self.ids[title])

    def gates(self):
        return self.project.ok("gate", "list")["gates"]

    def files(self):
        """What the work branch has, besides the README."""
        listed = self.project.git("ls-tree", "-r", "--name-only", WORK, check=False).splitlines()
        return [name for name in listed if name != "README.md"]

    def landed(self):
        """The titles of the todos on the work branch, oldest first."""
        return [subject.lower() for subject in landed(self.project)]

    def text(self, name):
        return self.project.git("show", f"{WORK}:{name}")

    def tree(self, commit):
        return self.project.git("rev-parse", f"{commit}^{{tree}}")


def answers(**fields):
    """A script that makes the host give this result."""
    result = {"result_kind": "validated_progress", "summary": "Did it.", "cost_usd": 0.5, **fields}
    return f"result={shlex.quote(json.dumps(result))}"
