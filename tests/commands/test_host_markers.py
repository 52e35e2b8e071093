import pytest

from tests.commands.test_gates import ask

MARKERS = """
GEMINI_CLI CURSOR_AGENT COPILOT_CLI COPILOT_AGENT QWEN_CODE CLINE_ACTIVE ROO_ACTIVE GOOSE_TERMINAL
AMP_CURRENT_THREAD_ID AUGMENT_AGENT CRUSH ANTIGRAVITY_AGENT WINDSURF_CASCADE_TERMINAL"""


@pytest.fixture
def gate(goal):
    return ask(goal)


def test_no_common_host_approves_a_gate_as_the_person(goal, gate, monkeypatch):
    for marker in MARKERS.split():
        with monkeypatch.context() as patch:
            patch.setenv(marker, "1")
            assert f"{marker} shows an agent host" in goal.fails("gate", "approve", gate)["hint"]


def test_a_person_in_an_editors_terminal_approves(goal, gate, monkeypatch):
    monkeypatch.setenv("CURSOR_TRACE_ID", "1")
    monkeypatch.setenv("GEMINI_API_KEY", "unused")
    assert goal.ok("gate", "approve", gate)["changed"]
