"""Services on loopback: a webhook for Apprise, and the part of Lark's open API that the extension calls."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

SECRET = "hook" + "-path-93kq7"
APP_SECRET = "made" + "Up9Secret"
CHAT = "oc_a0553eda9014c201e6969b478895c230"


@contextmanager
def serving(service):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
            status, reply = service.handle(self.command, urlsplit(self.path), self.headers, body)
            content = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        service.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield service
        finally:
            server.shutdown()


class Webhook:
    def __init__(self):
        self.received = []
        self.failures_left = 0
        self.asked = threading.Event()
        self.may_answer = threading.Event()
        self.may_answer.set()

    @property
    def url(self):
        return f"json://127.0.0.1:{self.port}/{SECRET}?rto=60"

    @property
    def texts(self):
        return [body["message"] for body in self.received]

    def handle(self, method, url, headers, body):
        self.asked.set()
        self.may_answer.wait(60)
        if self.failures_left:
            self.failures_left -= 1
            return 503, {}
        self.received.append(body)
        return 200, {}


class Lark:
    """Tenant tokens, and sending and listing messages, as Lark's API reference describes them."""

    TOKEN = "t-made-up"

    def __init__(self):
        self.messages = []
        self.by_uuid = {}
        self.refuses = set()  # methods that answer with the rate limit's error

    @property
    def url(self):
        return f"larkapp://cli_test:{APP_SECRET}@127.0.0.1:{self.port}/{CHAT}"

    @property
    def said(self):
        """The bot's messages as text, by id."""
        texts = {}
        for message in self.messages:
            if message["sender"]["sender_type"] == "app":
                paragraphs = json.loads(message["body"]["content"])["en_us"]["content"]
                assert all(part["tag"] == "text" for paragraph in paragraphs for part in paragraph)
                texts[message["message_id"]] = "\n".join(paragraph[0]["text"] for paragraph in paragraphs)
        return texts

    def id_of(self, words):
        return next(message_id for message_id, text in self.said.items() if words in text)

    def write(self, sender, text, **fields):
        who = {"id": sender, "id_type": "open_id", "sender_type": "user", "tenant_key": "t"}
        return self._add(
            who, fields.pop("msg_type", "text"), json.dumps(fields.pop("content", {"text": text})), fields
        )

    def _add(self, sender, msg_type, content, fields):
        now = str(int(time.time() * 1000) + 1)
        message = {
            "message_id": f"om_{len(self.messages):032x}",
            "msg_type": msg_type,
            "create_time": now,
            "update_time": now,
            "deleted": False,
            "updated": False,
            "chat_id": CHAT,
            "sender": sender,
            "body": {"content": content},
            **fields,
        }
        self.messages.append(message)
        return message

    def handle(self, method, url, headers, body):
        if url.path == "/open-apis/auth/v3/tenant_access_token/internal":
            if body != {"app_id": "cli_test", "app_secret": APP_SECRET}:
                return 200, {"code": 10014, "msg": "app secret invalid"}
            return 200, {"code": 0, "msg": "ok", "tenant_access_token": self.TOKEN, "expire": 7200}
        assert url.path == "/open-apis/im/v1/messages"
        assert headers["Authorization"] == f"Bearer {self.TOKEN}"
        if method in self.refuses:
            return 429, {"code": 99991400, "msg": "request trigger frequency limit"}
        query = dict(parse_qsl(url.query))
        if method == "POST":
            return 200, {"code": 0, "msg": "success", "data": self._create(query, body)}
        return 200, {"code": 0, "msg": "success", "data": self._list(query)}

    def _create(self, query, body):
        assert (query, body["receive_id"]) == ({"receive_id_type": "chat_id"}, CHAT)
        assert len(body["uuid"]) <= 50
        if body["uuid"] not in self.by_uuid:
            app = {"id": "cli_test", "id_type": "app_id", "sender_type": "app", "tenant_key": "t"}
            self.by_uuid[body["uuid"]] = self._add(app, body["msg_type"], body["content"], {})
        return self.by_uuid[body["uuid"]]

    def _list(self, query):
        assert (query["container_id_type"], query["container_id"]) == ("chat", CHAT)
        assert query["sort_type"] == "ByCreateTimeAsc"
        size = int(query["page_size"])
        assert 1 <= size <= 50
        found = [
            each for each in self.messages if int(each["create_time"]) >= int(query["start_time"]) * 1000
        ]
        start = int(query.get("page_token", 0))
        page = {"has_more": start + size < len(found), "items": found[start : start + size]}
        if page["has_more"]:
            page["page_token"] = str(start + size)
        return page


def ask(project, question, *flags):
    return project.ok("gate", "open", question, *flags)["gate"]["gate_id"]
