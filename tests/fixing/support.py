"""A project, its forge and a scripted agent."""

from tests.forge.hosting.driver import MAINTAINER, ROBOT
from tests.turns.support import wait_for

LABEL = "loopx"


class Shop:
    def __init__(self, forge, project, hosts):
        self.forge = forge
        self.project = project
        self.hosts = hosts
        forge.attach(project)
        project.ok("goal", "configure", "--validate", "test ! -e broken")
        project.ok("remote", "set", "origin", "--code")
        project.ok("capability", "enable", "issue_fix", "--set", f"label={LABEL}")

    def file(self, title="Write x", body="It should say ok.", by=MAINTAINER):
        number = self.forge.open_issue(title, body, by=by)
        self.forge.label(number, LABEL)
        return number

    def poll(self, *flags, project=None):
        """One pass, which has to go well. Returns what it did."""
        polled = (project or self.project).ok("capability", "run", *flags)
        assert not polled["warnings"] and not any(row["error"] for row in polled["capabilities"]), polled
        return [change for row in polled["capabilities"] for change in row["changes"]]

    def run(self, script="echo ok >> x.txt", *answer, **fields):
        """A run until nothing is left to do, and until the forge has noticed its pushes."""
        command = self.hosts(script, *answer, **fields)
        ran = self.project.ok(
            "run", "--until-idle", "--max-turns", "6", "--agent", "a", "--host-command", command
        )
        wait_for(self._heads_are_current)
        return ran

    def _heads_are_current(self):
        tips = self.project.git("ls-remote", "origin")
        open_pulls = [pull for pull in self.forge.pulls() if pull.state == "open"]
        return all(f"{pull.head_commit}\trefs/heads/{pull.head}" in tips for pull in open_pulls)

    def opened(self):
        """An issue that has got as far as its pull request."""
        issue = self.file()
        self.run()
        return issue, self.pull

    def poll_until(self, condition):
        """A forge takes a moment to work out whether branches merge."""

        def holds():
            self.poll()
            return condition()

        wait_for(holds)

    @property
    def pull(self):
        return self.forge.pulls()[-1]

    @property
    def todos(self):
        found = []
        for status in ("open", "blocked", "done", "cancelled"):
            listed = self.project.ok("todo", "list", "--status", status)["todos"]
            found += [self.project.ok("todo", "show", todo["todo_id"])["todo"] for todo in listed]
        return found

    @property
    def todo(self):
        (todo,) = self.todos
        return todo

    def progress(self, number, topic="issue"):
        """LoopX's only comment."""
        (ours,) = [each for each in self.forge.comments(topic, number) if each.body.startswith("<!-- loopx")]
        return ours.body

    def ours(self, topic, number):
        return [each for each in self.forge.comments(topic, number) if each.author == ROBOT]

    @property
    def told(self):
        """All that the last turn was given."""
        return str(self.hosts.requests[-1])

    @property
    def turns(self):
        return len(self.hosts.requests)
