import json
import random
import subprocess
import sys

import pytest

from loopx.capabilities.agent_context import CONTEXT_BYTES, PROVIDER_BYTES, Moment, agent_context, size
from loopx.capabilities.children import reconcile
from loopx.kernel.call import Call
from loopx.kernel.eligibility import Eligibility
from loopx.session import Session

PHASES = ("before_plan", "before_delegate", "after_delegate_result")


def ask(project, phase="before_plan", agent="a"):
    return project.ok("agent-context", "--phase", phase, "--agent-id", agent)


@pytest.fixture
def moment(goal):
    scope = Session(Call(project=str(goal.path))).context()
    return Moment("before_plan", Eligibility(scope, scope.goal()), "a", None)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model", "small"],
        ["--spawn-allowed"],
        ["--orchestration", "multi_subagent"],
        ["--orchestration", "multi_subagent", "--spawn-allowed", "--max-children", "0"],
    ],
)
def test_the_context_is_null_unless_every_switch_is_on(goal, flags):
    goal.ok("goal", "configure", *flags)
    assert [ask(goal, phase)["agent_context"] for phase in PHASES] == [None] * 3
    assert goal.should_run("a")["interaction_contract"]["agent_context"] is None


@pytest.mark.parametrize("spelt", ['"true"', "1", "yes"])
def test_only_a_real_boolean_opens_the_switch(team, spelt):
    with team.by_hand() as root:
        file = root / "goals/g/goal.yaml"
        file.write_text(file.read_text().replace("spawn_allowed: true", f"spawn_allowed: {spelt}"))
    assert "write true or false" in team.fails("agent-context", "--agent-id", "a")["message"]


def test_each_phase_is_guidance_only_and_writes_nothing(team):
    team.add("The only todo")
    before = team.tip
    asked = [ask(team, phase) for phase in PHASES]
    assert all(each["read_only"] and not each["host_receipts_observed"] for each in asked)
    contexts = [each["agent_context"] for each in asked]
    assert {(c["target"], c["authority"], c["delivery"]) for c in contexts} == {
        ("coordinator", "guidance_only", "projected")
    }
    assert len({c["context_id"] for c in (*contexts, ask(team, agent="b")["agent_context"])}) == 4
    assert team.should_run("a")["interaction_contract"]["agent_context"] == contexts[0]
    assert team.fails("agent-context", "--agent-id", "stranger")["code"] == "agent_not_registered"
    assert team.tip == before


def test_children_stay_within_the_count_the_domains_and_the_write_scope(team):
    team.ok("goal", "configure", "--allowed-domain", "docs", "--max-children", "4")
    whole = team.add("Whole", "--write-scope", "docs/**")
    docs = ("--action-kind", "docs")
    team.add("Wrong domain", "--action-kind", "deploy", "--parent", whole)
    team.add("A peer's", *docs, "--claimed-by", "b")
    team.ok("gate", "open", "May we?", "--blocks", team.add("Gated", *docs))
    team.add("Unrelated", "--label", "docs")
    for title, scope in (("Part", "docs/a/**"), ("Overlaps", "docs/a/x.md"), ("Outside", "src/**")):
        team.add(title, *docs, "--parent", whole, "--write-scope", scope)
    team.add("One too many", *docs)
    assert [(c["title"], c["access"]) for c in ask(team, "before_delegate")["children"]] == [
        ("Part", "write"),
        ("Overlaps", "read_only"),
        ("Outside", "read_only"),
        ("Unrelated", "read_only"),
    ]
    team.ok("goal", "pause")
    assert ask(team, "before_delegate")["children"] == []


def test_missing_and_surplus_receipts_are_counted():
    children = [{"child_id": name} for name in "xyz"]
    good = {"child_id": "x", "status": "completed", "summary": "Done"}
    odd = [{"child_id": "w", "status": "failed"}, {"child_id": "y", "status": []}, {"child_id": []}, 7]
    assert reconcile(children, [good, {**good, "status": "failed"}, *odd], str) == {
        "admitted_count": 3,
        "missing_count": 2,
        "surplus_count": 5,
        "receipts": [good],
    }
    assert reconcile(children, None, str)["missing_count"] == 3


def fail(_):
    raise RuntimeError("private words")


@pytest.mark.parametrize(
    "provider",
    [
        fail,
        lambda _: {"guidance": ["private words"], "authority": "full"},
        lambda _: {"guidance": "private words"},
        lambda _: {"facts": {"private words": float("nan")}},
        lambda _: {"guidance": ["private words" + "é" * 1024]},
    ],
)
def test_a_failed_provider_shows_only_its_code(moment, provider):
    context = agent_context(moment, {"bad": provider, "good": lambda _: {"guidance": ["Fine"]}})
    assert context["failures"] == [{"provider_id": "bad", "code": "context_provider_failed"}]
    assert [each["provider_id"] for each in context["contributions"]] == ["good"]
    assert "private" not in json.dumps(context) and context["authority"] == "guidance_only"


def test_the_context_never_passes_its_limits(moment):
    dice = random.Random(3)
    for _ in range(300):
        texts = [dice.choice('aé漢"') * dice.randint(0, 2100) for _ in range(dice.randint(1, 12))]
        providers = {f"{n:0100}": lambda _, text=text: {"guidance": [text]} for n, text in enumerate(texts)}
        context = agent_context(moment, providers)
        assert size(context) <= CONTEXT_BYTES
        assert all(size(each) <= PROVIDER_BYTES for each in context["contributions"])


def test_should_run_loads_no_capability_code_when_all_is_off(goal):
    goal.add("Work")
    command = [sys.executable, "-X", "importtime", "-m", "loopx", "quota", "should-run", "--agent-id", "a"]
    loaded = subprocess.run(command, cwd=goal.path, capture_output=True, text=True, check=True).stderr
    assert "loopx.kernel.decision" in loaded and "loopx.capabilities" not in loaded
