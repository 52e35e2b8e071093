"""A bare remote with clones, and a loopback HTTP server that can lose a request or its answer."""

import contextlib
import gzip
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.snapshots import build_once
from tests.support import Project

AGENTS = [f"a{n}" for n in range(8)]


def secret():
    return "ghp" + "_" + "Zq7Lm2Xc9Rt4Vb8Nk1Hs6Wd3Fy5Gj0PaE4uT"


class Team:
    """`first` started goal `g` and has synced it to `bare`."""

    def __init__(self, folder, agents=("a", "b", *AGENTS)):
        self.folder = folder
        self.first = Project(folder / "first")
        self.bare = Project(folder / "remote.git")
        self.url = self.bare.path.as_uri()
        build_once(folder, ("first", "remote.git", "home"), lambda: self._start(agents), agents)

    def _start(self, agents):
        Project.create(self.first.path)
        self.first.clone(self.bare.path, "--bare")
        self.first.git("remote", "add", "origin", self.url)
        flags = [part for agent in agents for part in ("--agent", agent)]
        self.first.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", *flags, "--no-hooks")
        self.first.ok("remote", "set", "origin")
        self.first.ok("sync")

    def clone(self, name, *flags):
        self.bare.git("clone", "-q", *flags, self.url, self.folder / name)
        clone = Project(self.folder / name)
        clone.git("config", "user.name", name)
        return clone

    def join(self, name, *flags):
        clone = self.clone(name, *flags)
        clone.ok("init", "--no-hooks")
        clone.ok("remote", "set", "origin")
        return clone

    def use(self, url):
        self.url = url
        self.first.git("remote", "set-url", "origin", url)
        self.first.ok("remote", "set", "origin")
        self.first.ok("sync")

    def hook(self, name, script):
        executable(self.bare.path / "hooks" / name, script)


def executable(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@contextlib.contextmanager
def offline(*clones):
    """These clones cannot reach their remote, so nothing that they write is pushed or merged."""
    urls = [clone.git("remote", "get-url", "origin") for clone in clones]
    for clone in clones:
        clone.git("remote", "set-url", "origin", clone.path / "gone")
    yield
    for clone, url in zip(clones, urls, strict=True):
        clone.git("remote", "set-url", "origin", url)


def sync(*clones):
    """Sync each in turn, with or without conflicts. Returns the last one's answer."""
    for clone in clones:
        ran = clone.run("--format", "json", "sync", "--limit", "0")
        assert ran.code == (3 if ran.json.get("conflicts") else 0), ran.out
    return ran.json


def tree(project):
    return project.git("rev-parse", "loopx/state^{tree}")


def todos(project):
    listed = project.ok("todo", "list", "--status", "all", "--limit", "0")["todos"]
    return {todo["todo_id"]: todo for todo in listed}


def titles(project):
    return sorted(todo["title"] for todo in todos(project).values())


def add_many(project, names):
    path = project.path / "todos.md"
    path.write_text("".join(f"- [ ] {name}\n" for name in names))
    project.ok("todo", "add", "--from", path)
    path.unlink()


class Server(ThreadingHTTPServer):
    """`git http-backend` on a free loopback port.

    `fault(number, request)` may return "before" to drop the connection unserved, "after" to serve the
    request and drop the answer, "hang" to serve it and say nothing, or "login" to ask for a password.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, bare):
        super().__init__(("127.0.0.1", 0), Handler)
        bare.git("config", "http.receivepack", "true")
        self.root = bare.path.parent
        self.url = f"http://127.0.0.1:{self.server_port}/{bare.path.name}"
        self.closing = threading.Event()
        self.plan(None)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def plan(self, fault):
        self.fault, self.requests = fault, []

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, request = self.server, f"{self.command} {self.path}"
        fault = server.fault and server.fault(len(server.requests), request)
        server.requests.append(request)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if fault == "login":
            return self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
        if fault == "before":
            return None
        answer = self.backend(gzip.decompress(body) if self.headers.get("Content-Encoding") else body)
        if fault == "hang":
            server.closing.wait(30)
        return None if fault else self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    do_POST = do_GET

    def backend(self, body):
        path, _, query = self.path.partition("?")
        env = {
            **os.environ,
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        return subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout

    def log_message(self, *_):
        pass
