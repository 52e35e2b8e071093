"""The real Pi and OpenCode behind one interface, and a model that does as LoopX's prompts say."""

import http.client
import json
import re
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.fake_model import PI, Failure, Tool, opencode_environment, pi_environment

CONTINUE = "LoopX says to continue"


def until(check, story=lambda: "it never happened"):
    deadline = time.monotonic() + 60
    while not (found := check()):
        assert time.monotonic() < deadline, story()
        time.sleep(0.05)
    return found


def bash(command):
    return Tool("bash", {"command": command, "description": "Run it"})


class Obedient:
    """It knows no loopx command: it runs those in the prompt. A todo's title may ask for a mishap."""

    def __call__(self, asked):
        if asked.role == "user":
            self.steps = self.turn(asked.text)
        return next(self.steps, "The turn is over.")

    def turn(self, prompt):
        if prompt == "activate":
            yield Tool("loopx_goal_activate", {"goalId": "g", "objective": "Ship it", "agentId": "a"})
        elif prompt.startswith("Start a LoopX goal"):
            yield from self.start(prompt)
        elif '"fail"' in prompt:
            yield Failure()
        elif '"idle"' not in prompt and (commands := re.findall(r"^  (loopx .*--agent-id .*)", prompt, re.M)):
            script = " && ".join(commands)
            yield bash(
                script.replace("--evidence", "--no-follow-up --evidence") if '"last"' in prompt else script
            )

    def start(self, prompt):
        text = json.loads(prompt.split("\n")[2])
        connect, plan, add_at_once, record = re.findall(r"`(loopx [^`]+)`", prompt)[:4]
        if "without approval" in text:
            plan = add_at_once
        goal, agent = re.search(r'goalId "(.+?)", agentId "(.+?)"', prompt).groups()
        yield self.write(".loopx/goal.txt", text)
        yield bash(connect)
        yield self.write(
            ".loopx/plan.yaml", "todos:\n- {id: a, title: first}\n- {title: last, depends_on: [a]}"
        )
        yield bash(f"{plan} && {record}")
        yield Tool("loopx_goal_activate", {"goalId": goal, "objective": text, "agentId": agent})

    def write(self, path, content):
        return Tool("write", {"path": path, "filePath": path, "content": content})


class Driver:
    """`notices` are what the adapter told the user."""

    def __init__(self, project, model):
        self.project = project
        self.model = model
        self.notices = []
        self.process = None

    def told(self, words):
        """Wait for a notice, and forget it and those before it."""
        found = until(
            lambda: [at for at, notice in enumerate(self.notices) if words in notice],
            lambda: "\n".join([*self.notices, *(asked.text[:600] for asked in self.model.asked)]),
        )[0]
        notice = self.notices[found]
        del self.notices[: found + 1]
        return notice

    def follow(self, lines):
        def read():
            with suppress(OSError, ValueError, http.client.HTTPException):
                for line in lines:
                    if b"{" in line:
                        self.event(json.loads(line.removeprefix(b"data:")))

        threading.Thread(target=read, daemon=True).start()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Pi(Driver):
    surface = "pi"
    editor = None

    def environment(self):
        return pi_environment(self.model, Path.home())

    def start(self, *flags, **variables):
        self.process = subprocess.Popen(
            [*PI, "--mode", "rpc", *flags],
            cwd=self.project.path,
            env={**self.environment(), **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.follow(self.process.stdout)

    def headless(self, *args, **variables):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 90}
        environment = {**self.environment(), **variables}
        return subprocess.run([*PI, "-p", *args], cwd=self.project.path, env=environment, **options)

    def event(self, event):
        if event.get("method") == "notify":
            self.notices.append(event["message"])
        if event.get("method") == "set_editor_text":
            self.editor = event["text"]

    def send(self, **command):
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()

    def type(self, text):
        self.send(type="prompt", message=text, streamingBehavior="followUp")

    def start_goal(self, text):
        self.type(f"/loopx {text}")
        self.type(until(lambda: self.editor))

    def end_session(self):
        """The process lives on, so a late probe could still be heard."""
        self.send(type="new_session")


class OpenCode(Driver):
    surface = "opencode"

    def start(self, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        environment = opencode_environment(self.model, Path.home(), self.project.path)
        self.process = subprocess.Popen(
            ["opencode", "serve", "--hostname", "127.0.0.1", "--port", str(self.port)],
            cwd=self.project.path,
            env={**environment, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        assert any(b"listening" in line for line in self.process.stdout)
        self.session = json.load(self.request("POST", "/session", {"title": "test"}))["id"]
        self.follow(self.request("GET", "/event"))

    def request(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert response.status < 300, response.read()
        return response

    def event(self, event):
        if event["type"] == "tui.toast.show":
            self.notices.append(event["properties"]["message"])

    def type(self, text):
        if text.startswith("/"):
            command, _, arguments = text[1:].partition(" ")
            self.request(
                "POST", f"/session/{self.session}/command", {"command": command, "arguments": arguments}
            ).read()
        else:
            self.request(
                "POST", f"/session/{self.session}/prompt_async", {"parts": [{"type": "text", "text": text}]}
            )

    def start_goal(self, text):
        self.type(f"/goal {text}")

    def end_session(self):
        self.request("POST", "/instance/dispose").read()
