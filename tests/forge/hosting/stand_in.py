"""What the stand-ins for GitHub and GitLab share: records, a real bare repository, and an HTTP server."""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import re
import subprocess
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace as Record
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.forge.hosting.driver import MAINTAINER, ROBOT, STRANGER, Driver, SeenComment, SeenIssue, SeenPull

USERS = (MAINTAINER, ROBOT, STRANGER)
WRITERS = (MAINTAINER, ROBOT)


class Refusal(Exception):
    def __init__(self, status, message):
        self.reply = Reply(status, {"message": message})


class Reply(NamedTuple):
    status: int
    content: object = None  # bytes are sent as they are
    headers: tuple = ()


class Call(NamedTuple):
    method: str
    host: str
    path: str
    status: int
    authorization: str | None


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def route(method, pattern):
    """Mark a method as the handler of a path inside the repository's API."""

    def mark(handler):
        handler.route = method, re.compile(pattern)
        return handler

    return mark


class StandIn(Driver):
    """`calls` lists the API's requests. Put a `Reply` in `next_replies` to answer one, or set `status`."""

    def __init__(self, folder):
        self.bare = folder / f"{self.kind}.git"
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.bare], check=True)
        self.items = {"issue": {}, "pull": {}}
        self.runs = []  # of checks, oldest first
        self.rules = {}  # by branch
        self.private = False
        self.calls = []
        self.next_replies = []
        self.status = 200  # 401 is an expired token; 502 an outage
        self.ids = itertools.count(1001)
        self.lock = threading.RLock()

    def git(self, *args, check=True):
        done = subprocess.run(["git", *args], cwd=self.bare, capture_output=True, text=True, check=check)
        return done.stdout.strip() if done.returncode == 0 else None

    # Records

    def item(self, topic, number):
        if int(number) not in self.items[topic]:
            raise Refusal(404, "Not Found")
        return self.items[topic][int(number)]

    def new_item(self, topic, title, body, by, number=None, **fields):
        number = number or self.next_number(topic)
        item = Record(topic=topic, number=number, title=title, body=body, author=by, state="open")
        vars(item).update(created_at=now(), updated_at=now(), labels=[], events=[], notes=[], **fields)
        self.items[topic][number] = item
        return item

    def new_pull(self, title, body, by, base, head, commit, number=None):
        unmerged = {
            "merged_at": None,
            "merge_commit": None,
            "draft": False,
            "from_fork": False,
            "files": None,
        }
        return self.new_item("pull", title, body, by, number, base=base, head=head, commit=commit, **unmerged)

    def add_pull(self, title, *, number=None, files=("src/app.py",), checks=None, review=None, **fields):
        """A pull request with no branch behind it, for when many are needed. `fields` are the record's."""
        pull = self.new_pull(title, "", ROBOT, "main", "", os.urandom(20).hex(), number)
        pull.head, pull.files = f"topic-{pull.number}", [(path, 3, 1) for path in files]
        if fields.get("state") == "merged":
            pull.merged_at = pull.updated_at = fields.get("merged_at", now())
        vars(pull).update(fields)
        for name, outcome in (checks or {}).items():
            self.set_status(pull.commit, name, outcome)
        if review:
            self.review(pull.number, review)
        return pull

    def open_pull(self, title, body, by, base, head, duplicate):
        """`duplicate` is the forge's refusal of a second one."""
        for pull in self.items["pull"].values():
            if (pull.state, pull.base, pull.head, pull.from_fork) == ("open", base, head, False):
                raise duplicate
        if not self.tip(head) or not self.tip(base):
            raise Refusal(422, "Validation Failed")
        return self.new_pull(title, body, by, base, head, self.tip(head))

    def record(self, item, kind, by, **fields):
        item.updated_at = now()
        item.events.append(Record(id=next(self.ids), kind=kind, by=by, at=now(), **fields))
        return item.events[-1]

    def add_note(self, item, text, by, path=None, line=None):
        item.updated_at = now()
        item.notes.append(Record(id=next(self.ids), by=by, body=text, at=now(), path=path, line=line))
        item.notes[-1].updated_at = now()
        return item.notes[-1]

    def find_note(self, note_id):
        for item in [*self.items["issue"].values(), *self.items["pull"].values()]:
            for note in item.notes:
                if note.id == int(note_id):
                    return item, note
        raise Refusal(404, "Not Found")

    def edit(self, item, by, title=None, body=None, state=None):
        for field, value in {"title": title, "body": body, "state": state}.items():
            if value not in (None, getattr(item, field)):
                setattr(item, field, value)
                self.record(item, field, by)

    def opinions(self, pull):
        """Each reviewer's latest verdict."""
        reviews = [event for event in pull.events if event.kind == "review" and event.verdict != "none"]
        return {review.by: review.verdict for review in reviews}

    def runs_of(self, commit):
        return [run for run in self.runs if run.commit == commit]

    # The repository

    def tip(self, branch):
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/{branch}", check=False)

    def follow_pushes(self):
        for pull in self.items["pull"].values():
            if pull.state == "open" and pull.files is None:
                tip = self.tip(pull.head)
                if not tip:
                    pull.state = "closed"
                elif tip != pull.commit:
                    pull.commit, pull.updated_at = tip, now()

    def merged_tree(self, pull):
        return self.git("merge-tree", "--write-tree", f"refs/heads/{pull.base}", pull.commit, check=False)

    def conflicts(self, pull):
        return pull.state == "open" and pull.files is None and not self.merged_tree(pull)

    def changed_files(self, pull):
        if pull.files is not None:
            return pull.files
        rows = self.git("diff", "--numstat", f"refs/heads/{pull.base}...{pull.commit}").splitlines()
        return [
            (path, int(added), int(removed)) for added, removed, path in (row.split("\t") for row in rows)
        ]

    def lacks_approvals(self, pull):
        verdicts = [verdict for user, verdict in self.opinions(pull).items() if user in WRITERS]
        needed = self.rules.get(pull.base, (0, ()))[0]
        return needed > 0 and (verdicts.count("approved") < needed or "changes_requested" in verdicts)

    def is_blocked(self, pull):
        latest = {run.name: run.outcome for run in self.runs_of(pull.commit)}
        required = self.rules.get(pull.base, (0, ()))[1]
        return self.lacks_approvals(pull) or any(latest.get(name) != "passing" for name in required)

    def merge(self, number, method="merge"):
        pull = self.item("pull", number)
        if pull.files is None:
            parents = ["-p", self.tip(pull.base)]
            if method == "merge":
                parents += ["-p", pull.commit]
            message = f"{pull.title} (#{number})"
            if method == "squash":
                message += "\n\n" + self.git("log", "--format=* %B", f"{parents[1]}..{pull.commit}")
            pull.merge_commit = self.git("commit-tree", self.merged_tree(pull), *parents, "-m", message)
            self.git("update-ref", f"refs/heads/{pull.base}", pull.merge_commit)
        pull.state, pull.merged_at, pull.updated_at = "merged", now(), now()
        closing = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +\S*#(\d+)"
        for named in re.findall(closing, f"{pull.title}\n{pull.body}"):
            if int(named) in self.items["issue"]:
                self.close_issue(int(named))

    # The rest of the driver

    def token(self, user):
        return f"made-up-{self.kind}-token-of-{user}"

    def make_private(self):
        self.private = True

    def open_issue(self, title, body="", by=MAINTAINER):
        return self.new_item("issue", title, body, by).number

    def edit_issue(self, number, title=None, body=None, by=MAINTAINER):
        self.edit(self.item("issue", number), by, title, body)

    def label(self, number, name, by=MAINTAINER):
        issue = self.item("issue", number)
        if name not in issue.labels:
            issue.labels.append(name)
            self.record(issue, "add", by, label=name)

    def unlabel(self, number, name, by=MAINTAINER):
        self.item("issue", number).labels.remove(name)
        self.record(self.item("issue", number), "remove", by, label=name)

    def close_issue(self, number, by=MAINTAINER):
        self.edit(self.item("issue", number), by, state="closed")

    def issue(self, number):
        issue = self.item("issue", number)
        return SeenIssue(issue.title, issue.body, issue.state)

    def comment(self, topic, number, text, by=MAINTAINER):
        return self.add_note(self.item(topic, number), text, by).id

    def comments(self, topic, number):
        return [SeenComment(n.id, n.by, n.body) for n in self.item(topic, number).notes if not n.path]

    def pulls(self):
        with self.lock:
            pulls = list(self.items["pull"].values())
        return [SeenPull(p.number, p.title, p.body, p.state, p.base, p.head, p.commit) for p in pulls]

    def set_status(self, commit, name, outcome, log=""):
        self.runs.append(Record(id=next(self.ids), commit=commit, name=name, outcome=outcome, log=log))

    def review(self, number, verdict, body="", by=MAINTAINER, line=None):
        with self.lock:
            pull = self.item("pull", number)
            if line:
                self.add_note(pull, line[2], by, line[0], line[1])
            self.record(pull, "review", by, verdict=verdict, body=body, commit=pull.commit)

    def protect(self, branch, approvals=0, checks=()):
        self.rules[branch] = approvals, checks
        refused = "".join(f'[ "$1" = refs/heads/{name} ] && exit 1\n' for name in self.rules)
        (self.bare / "hooks").mkdir(exist_ok=True)
        (self.bare / "hooks/update").write_text(f"#!/bin/sh\n{refused}exit 0\n")
        (self.bare / "hooks/update").chmod(0o755)

    def edit_pull(self, number, body):
        self.edit(self.item("pull", number), MAINTAINER, body=body)

    def close_pull(self, number):
        self.edit(self.item("pull", number), MAINTAINER, state="closed")

    # HTTP

    def user_of(self, authorization):
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme == "Basic":
            secret = base64.b64decode(secret).decode().partition(":")[2]
        return next((user for user in USERS if self.token(user) == secret), None)

    def hides_from(self, user):
        return self.private and user not in WRITERS

    def dispatch(self, request, path):
        for name in dir(type(self)):
            method, pattern = getattr(getattr(type(self), name), "route", (None, None))
            match = method == request.method and pattern.fullmatch(path)
            if match:
                return getattr(self, name)(request, *match.groups())
        raise Refusal(404, "Not Found")

    def paged(self, request, items, render, default_size):
        size = min(int(request.query.get("per_page", default_size)), 100)
        page = int(request.query.get("page", 1))
        headers = []
        if page * size < len(items):
            query = urlencode({**request.query, "page": page + 1})
            headers.append(("Link", f'<http://{request.host}{request.path}?{query}>; rel="next"'))
        return Reply(200, [render(item) for item in items[(page - 1) * size :][:size]], tuple(headers))

    def respond(self, request):
        if request.path.startswith(f"/{self.path}.git/"):
            return self._serve_git(request)
        try:
            if self.next_replies:
                reply = self.next_replies.pop(0)
            elif self.status != 200:
                reply = Reply(self.status, {"message": "Not now"})
            else:
                reply = self.answer(request)
        except Refusal as refusal:
            reply = refusal.reply
        if not isinstance(reply, Reply):
            reply = Reply(200, reply)
        if request.method == "GET" and reply.status == 200 and not isinstance(reply.content, bytes):
            etag = f'W/"{hashlib.sha256(json.dumps(reply.content).encode()).hexdigest()}"'
            reply = reply._replace(headers=(*reply.headers, ("ETag", etag)))
            if request.headers["If-None-Match"] == etag:
                reply = Reply(304)
        sent = request.headers["Authorization"]
        self.calls.append(Call(request.method, request.host, request.path, reply.status, sent))
        return reply

    def _serve_git(self, request):
        pushes = "git-receive-pack" in (request.query.get("service"), request.path.rpartition("/")[2])
        if (pushes or self.private) and request.user not in WRITERS:
            return Reply(401, headers=(("WWW-Authenticate", 'Basic realm="git"'),))
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
            "PATH_INFO": request.path.removeprefix(f"/{self.path}.git"),
            "QUERY_STRING": urlencode(request.query),
            "REQUEST_METHOD": request.method,
            "REMOTE_USER": request.user or "",
            "CONTENT_TYPE": request.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
        }
        output = subprocess.run(
            ["git", "http-backend"], env=env, input=request.raw, capture_output=True
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        if pushes and request.method == "POST":
            self.follow_pushes()
        return Reply(int(headers.pop("Status", "200")[:3]), content, tuple(headers.items()))

    @contextlib.contextmanager
    def serving(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.forge = self
        self.port = server.server_port
        self.site = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield self
        finally:
            server.shutdown()
            server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, url = self.server.forge, urlsplit(self.path)
        request = Record(
            method=self.command, path=url.path, query=dict(parse_qsl(url.query)), raw=self._body()
        )
        request.headers, request.host = self.headers, self.headers["Host"]
        request.user = forge.user_of(self.headers["Authorization"])
        if self.headers["Content-Type"] == "application/json":
            request.json = json.loads(request.raw)
        with forge.lock:
            status, content, headers = forge.respond(request)
        if content is not None and not isinstance(content, bytes):
            content, headers = json.dumps(content).encode(), (*headers, ("Content-Type", "application/json"))
        with contextlib.suppress(ConnectionError):  # the caller was killed
            self.send_response(status)
            for name, value in (*headers, ("Content-Length", len(content or b""))):
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content or b"")

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        for size in iter(lambda: int(self.rfile.readline(), 16), 0):
            body += self.rfile.read(size + 2)[:-2]
        return body

    def log_message(self, *_):
        pass
