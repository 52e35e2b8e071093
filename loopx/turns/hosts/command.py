"""Any command as a host: it reads the request on stdin, and its last line is its result."""

import json
import os
import re
import shlex

from loopx.process import Process
from loopx.shell import SCRIPTS
from loopx.turns import answers, prompt
from loopx.turns.answers import Answer
from loopx.turns.hosts.assignment import Assignment
from loopx.turns.hosts.base import Ending, Host
from loopx.turns.hosts.events import Said, Spent


def shell_argv(command: str, assignment: Assignment) -> list[str]:
    """The arguments that run `command` in a shell.

    The agent's folder has only committed files. If the command names a script that is missing there, its
    path is replaced by that of the user's copy.
    """

    def with_users_copy(found: re.Match[str]) -> str:
        if not os.path.exists(os.path.join(assignment.folder, found["path"])):
            for folder in (os.getcwd(), assignment.checkout):
                path = os.path.join(folder, found["path"])
                if os.path.isfile(path):
                    return found["lead"] + shlex.quote(path)
        return found[0]

    for script in SCRIPTS:
        command = script.sub(with_users_copy, command)
    return ["sh", "-c", command]


class Command(Host):
    # A script may have its own cleaning up to do.
    linger_seconds = 10.0
    streams = False

    def argv(self) -> list[str]:
        return shell_argv(str(self.choice.command), self.assignment)

    def variables(self) -> dict[str, str]:
        models = {
            "LOOPX_MODEL": self.choice.model,
            "LOOPX_CHILD_MODEL": self.assignment.child_model,
        }
        return {**super().variables(), **{name: value for name, value in models.items() if value}}

    def begin(self, process: Process) -> None:
        request = self.assignment.request
        brief = prompt.closed(request, in_place=self.assignment.in_place)
        line = json.dumps({**request, "brief": brief}, ensure_ascii=False) + "\n"
        process.send(line.encode(errors="replace"))
        process.close_input()

    def take(self, line: bytes) -> None:
        if not line.strip():
            return
        self.reply = line.decode(errors="replace")
        self.finished_at = None  # only its last line is its result
        if b'"result_kind"' in line and answers.is_result(self.reply):
            self.finish()

    def could_not_resume(self, answer: Answer) -> bool:
        return False

    def complaint(self, answer: Answer, ending: Ending) -> str:
        if answers.find(self.reply):
            return super().complaint(answer, ending)
        return f"{self.reply}\n{ending.stderr}"

    def with_cost(self, answer: Answer, ending: Ending) -> Answer:
        """Take the cost from the command's own result, since LoopX sees none of its requests."""
        answer.seconds = ending.seconds
        if answer.summary:
            self.emit(Said(answer.summary))
        if answer.cost_usd is None and self.meter.free:
            answer.cost_usd = 0.0
        if answer.cost_usd is not None:
            self.emit(Spent(answer.cost_usd, answer.tokens))
        return answer
