"""The brief as each real host's model gets it, and memory from inside that host's sandbox."""

import os

import pytest

from tests.brief.support import section
from tests.fake_model import ENVIRONMENTS, HOSTS, FakeModel, Result, Shell, script
from tests.turns.support import response

pytestmark = pytest.mark.slow

APPENDIX = ".git/brief-appendix.md"


@pytest.mark.parametrize("name", HOSTS.values())
def test_a_model_reads_the_brief_searches_and_leaves_lessons(goal, name):
    goal.add("Write x", "--validate", "test -e x.txt", "--description", "Long. " * 3_000 + "The last word.")
    goal.ok("remember", "Invoices are rounded down")
    goal.ok("search", "invoice")
    done = {"result_kind": "validated_completion", "summary": "Wrote x.", "lessons": ["From the result"]}
    memory = "loopx remember 'An invoice has rows' && loopx search invoice"
    answers = Shell(f"tail -c 20 {APPENDIX} && {memory} && touch x.txt"), Result(done)
    with FakeModel(script(*answers)) as model:
        env = ENVIRONMENTS[name](model, os.environ["HOME"])
        result = response(goal.spawn("turn", "run-once", "--agent-id", "a", "--host", name, env=env))
    assert result["result_kind"] == "validated_completion", result
    brief = model.prompts[0]
    assert "Invoices are rounded down" in section(brief, "Lessons and decisions from people")
    assert "write" in section(brief, "What you may run").lower()
    assert len(brief[brief.index("# Brief") :].encode()) <= 12_000
    assert f"the file `{APPENDIX}`" in brief
    assert all(
        words in model.asked[1].text for words in ("The last word.", "rounded down", "lesson, active, a,")
    )
    learned = goal.ok("lesson", "list", "--by", "a")["lessons"]
    assert [lesson["text"] for lesson in learned] == ["From the result", "An invoice has rows"]
    assert model.strays == []
