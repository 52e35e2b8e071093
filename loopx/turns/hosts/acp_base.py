"""The part of an ACP host that its conversation uses. `acp.py` adds starting and ending the conversation."""

from loopx.turns import prompt
from loopx.turns.hosts.acp_policy import Policy, ToolCall
from loopx.turns.hosts.acp_usage import Usage
from loopx.turns.hosts.assignment import Assignment, HostChoice
from loopx.turns.hosts.base import Host


class AcpBase(Host):
    # Whether the model is chosen through the protocol. If not, `argv` names it.
    selects_model = True

    def __init__(self, choice: HostChoice, assignment: Assignment) -> None:
        super().__init__(choice, assignment)
        self.lock = self._lock  # the conversation's thread holds it whenever it touches the host
        self.policy = Policy(assignment, choice.network)
        self.usage = Usage(self)

    def command_of(self, call: ToolCall) -> str | None:
        """The command that a tool call would run, if that is known for certain."""
        return call.command

    def first_prompt(self) -> str:
        assignment = self.assignment
        return prompt.closed(assignment.request, self.policy.describe(), in_place=assignment.in_place)
