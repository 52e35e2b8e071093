"""The environment variables that agent hosts set for the commands they run.

They catch an agent that forgot its id. They prove nothing, since any process can unset them.
"""

import os

# A variable that an editor also sets in the person's own terminal, such as CURSOR_TRACE_ID, does not belong.
HOST_MARKERS = (
    "LOOPX_TURN",
    "AI_AGENT",  # a convention that several hosts follow
    "PI_CODING_AGENT",
    "OPENCODE",  # also Kilo Code
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CODEX_THREAD_ID",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_SANDBOX_NETWORK_DISABLED",
    "GEMINI_CLI",
    "ANTIGRAVITY_AGENT",
    "CURSOR_AGENT",
    "COPILOT_CLI",
    "COPILOT_AGENT",  # in VS Code
    "COPILOT_AGENT_SESSION_ID",
    "QWEN_CODE",
    "CLINE_ACTIVE",
    "ROO_ACTIVE",
    "ROO_CLI_RUNTIME",
    "GOOSE_TERMINAL",
    "AMP_CURRENT_THREAD_ID",
    "AUGMENT_AGENT",
    "CRUSH",
    "WINDSURF_CASCADE_TERMINAL",
)


def host_marker() -> str | None:
    """The name of the first marker that is set, or None outside an agent host."""
    for name in HOST_MARKERS:
        if os.environ.get(name):
            return name
    return None
