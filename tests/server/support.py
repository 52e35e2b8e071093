"""Starting servers, and calling them as a program would."""

import contextlib
import http.client
import json
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from loopx.git import Repo
from loopx.kernel.call import Call

MARKUP = "</script><img src=x onerror=window.hit=1><!--<script>$nonce"


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Client(NamedTuple):
    link: str
    token: str
    agent_token: str

    @classmethod
    def of(cls, link, agent_token):
        return cls(link, link.partition("token=")[2], agent_token)

    @property
    def port(self):
        return urlsplit(self.link).port

    @property
    def agent(self):
        return self._replace(token=self.agent_token)

    def connect(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        given = {"Authorization": self.token and f"Bearer {self.token}", **headers}
        connection.request(method, path, body, {name: value for name, value in given.items() if value})
        return contextlib.closing(connection)

    def send(self, method, path, body=None, **headers):
        with self.connect(method, path, body, **headers) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.read(), response.headers)

    def get(self, name, /, **arguments):
        return self.send("GET", f"/api/{name}?{urlencode(arguments, doseq=True)}")

    def post(self, name, /, **arguments):
        return self.send("POST", f"/api/{name}", json.dumps(arguments))


@contextlib.contextmanager
def in_process(project, allow_writes=True, port=0):
    """The real server on a real socket, less the second that a new process takes."""
    from loopx.server.access import Access
    from loopx.server.listener import listen, serving
    from loopx.server.projects import Projects

    with listen(port) as listener:
        access = Access(port=listener.getsockname()[1], allow_writes=allow_writes, call=Call(), operator=True)
        with serving(listener, access, Projects(project and Repo.require(str(project.path)))):
            yield Client.of(access.link, access.agent_token)


@contextlib.contextmanager
def spawned(project, *flags, **options):
    """`loopx serve` itself, and a client for it."""
    with project.spawn("serve", "--port", 0, *flags, **options) as process:
        try:
            link = process.stdout.readline().strip()
            assert link.startswith("http"), link + process.stderr.read()
            yield process, Client.of(link, process.stdout.readline().split()[-1])
        finally:
            process.terminate()
            process.wait(20)
