"""A real Gitea on loopback, and its driver."""

import contextlib
import functools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import httpx2
import pytest

from tests.forge.hosting.driver import MAINTAINER, ROBOT, STRANGER, Driver, SeenComment, SeenIssue, SeenPull

PASSWORD = "made-up-password"
SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""
STATES = {"passing": "success", "failing": "failure", "pending": "pending", "cancelled": "failure"}
EVENTS = {"approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", "none": "COMMENT"}


@functools.cache
def _client():
    return httpx2.Client(trust_env=False, timeout=120)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "Gitea took too long"
        time.sleep(0.1)


@contextlib.contextmanager
def running_server():
    program = shutil.which("gitea")
    if not program:
        pytest.skip("needs gitea")
    account = pwd.getpwuid(os.geteuid())
    as_user = {}
    if os.geteuid() == 0:  # Gitea refuses to run as root
        account = pwd.getpwnam("nobody")
        as_user = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as folder:
        settings = Path(folder, "app.ini")
        settings.write_text(SETTINGS.format(user=account.pw_name, folder=folder, port=port))
        for path in (folder, settings):
            os.chown(path, account.pw_uid, account.pw_gid)
        env = {"PATH": os.environ["PATH"], "HOME": folder, "USER": account.pw_name}
        options = {"cwd": folder, "env": env, "stdout": subprocess.DEVNULL, **as_user}
        command = [program, "--config", settings, "--work-path", folder]
        server = subprocess.Popen([*command, "web"], **options)
        try:
            wait_for(lambda: _is_up(server, url))
            for user in (MAINTAINER, ROBOT, STRANGER):
                account_flags = ["--username", user, "--password", PASSWORD, "--email", f"{user}@example.com"]
                create = ["admin", "user", "create", "--must-change-password=false", *account_flags]
                subprocess.run([*command, *create], check=True, **options)
            yield url
        finally:
            server.kill()
            server.wait()


def _is_up(server, url):
    assert server.poll() is None, "Gitea ended"
    with contextlib.suppress(httpx2.TransportError):
        return _client().get(f"{url}/api/v1/version").is_success
    return False


@functools.cache
def _token(site, user):
    wanted = {"name": "tests", "scopes": ["all"]}
    answer = _client().post(f"{site}/api/v1/users/{user}/tokens", json=wanted, auth=(user, PASSWORD))
    return answer.raise_for_status().json()["sha1"]


class GiteaDriver(Driver):
    kind = "gitea"

    def __init__(self, site):
        self.site = site
        name = f"widgets-{os.urandom(4).hex()}"
        self.path = f"{MAINTAINER}/{name}"
        self.call("POST", "/user/repos", name=name, default_branch="main")
        self.call("PUT", f"collaborators/{ROBOT}", permission="write")
        self._labels = {}

    def request(self, method, path, by=MAINTAINER, **body):
        """A path with no leading slash is inside the repository."""
        if not path.startswith("/"):
            path = f"/repos/{self.path}/{path}".rstrip("/")
        headers = {"Authorization": f"token {self.token(by)}"}
        return _client().request(method, f"{self.site}/api/v1{path}", json=body or None, headers=headers)

    def call(self, method, path, by=MAINTAINER, **body):
        response = self.request(method, path, by, **body)
        assert response.is_success, response.text
        return response.content and response.json()

    def token(self, user):
        return _token(self.site, user)

    def attach(self, project, remote="origin"):
        super().attach(project, remote)
        wait_for(lambda: not self.call("GET", "")["empty"])

    def make_private(self):
        self.call("PATCH", "", private=True)

    def open_issue(self, title, body="", by=MAINTAINER):
        return self.call("POST", "issues", by, title=title, body=body)["number"]

    def edit_issue(self, number, title=None, body=None, by=MAINTAINER):
        self.call("PATCH", f"issues/{number}", by, title=title or "", body=body)

    def label(self, number, name, by=MAINTAINER):
        if name not in self._labels:
            self._labels[name] = self.call("POST", "labels", name=name, color="#00aa00")["id"]
        self.call("POST", f"issues/{number}/labels", by, labels=[self._labels[name]])

    def unlabel(self, number, name, by=MAINTAINER):
        self.call("DELETE", f"issues/{number}/labels/{self._labels[name]}", by)

    def close_issue(self, number, by=MAINTAINER):
        self.call("PATCH", f"issues/{number}", by, state="closed")

    def issue(self, number):
        raw = self.call("GET", f"issues/{number}")
        return SeenIssue(raw["title"], raw["body"], raw["state"])

    def comment(self, topic, number, text, by=MAINTAINER):
        return self.call("POST", f"issues/{number}/comments", by, body=text)["id"]

    def comments(self, topic, number):
        listed = self.call("GET", f"issues/{number}/comments")
        return [SeenComment(raw["id"], raw["user"]["login"], raw["body"]) for raw in listed]

    def pulls(self):
        return [
            SeenPull(
                raw["number"],
                raw["title"],
                raw["body"],
                "merged" if raw["merged"] else raw["state"],
                raw["base"]["ref"],
                raw["head"]["label"],
                raw["head"]["sha"],
            )
            for raw in self.call("GET", "pulls?state=all&sort=oldest&limit=50")
        ]

    def set_status(self, commit, name, outcome, log=""):
        self.call("POST", f"statuses/{commit}", context=name, state=STATES[outcome], description=log)

    def review(self, number, verdict, body="", by=MAINTAINER, line=None):
        comments = []
        if line:
            comments.append(dict(zip(("path", "new_position", "body"), line, strict=True)))
        body = body or verdict  # only an approval may have no text
        self.call("POST", f"pulls/{number}/reviews", by, event=EVENTS[verdict], body=body, comments=comments)

    def protect(self, branch, approvals=0, checks=()):
        rules = {"enable_status_check": bool(checks), "status_check_contexts": list(checks)}
        self.call("POST", "branch_protections", rule_name=branch, required_approvals=approvals, **rules)

    def merge(self, number, method="merge"):
        def merged():
            self.call("GET", f"pulls/{number}")  # a look starts a check for conflicts that the queue has lost
            response = self.request("POST", f"pulls/{number}/merge", Do=method)
            assert response.is_success or "try again later" in response.text, response.text
            return response.is_success

        wait_for(merged)

    def edit_pull(self, number, body):
        self.call("PATCH", f"pulls/{number}", body=body)

    def close_pull(self, number):
        self.call("PATCH", f"pulls/{number}", state="closed")
