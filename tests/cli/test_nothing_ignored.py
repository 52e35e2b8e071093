"""No command drops or ignores part of what it was given without saying so."""

import json

import pytest

from loopx import catalog
from loopx.boundary.error_text import MAX_ERROR_LENGTH
from loopx.cli import options
from loopx.errors import Refused, UsageError
from loopx.kernel.call import Call
from loopx.session import Session


@pytest.mark.parametrize(
    ("flag", "field"),
    [
        ("--guard", "guards"),
        ("--validate", "validators"),
        ("--validate-kind", "kind_validators"),
        ("--write-scope", "write_scopes"),
        ("--allowed-domain", "allowed_domains"),
    ],
)
def test_a_goals_list_names_what_it_drops_and_can_be_added_to(goal, flag, field):
    configure = ("goal", "configure")
    assert goal.ok(*configure, flag, "a=1")["dropped"] == {}
    added = goal.ok(*configure, "--add", flag, "b=2", flag, "a=1")
    assert (len(added["goal"][field]), added["dropped"]) == (2, {})
    assert goal.ok(*configure, "--unset", f"{field}=a=1")["dropped"] == {field: ["a=1"]}
    said = goal.run(*configure, flag, "c=3").err
    assert "`b=2`" in said
    assert "--add" in said


@pytest.mark.parametrize(("flag", "field"), [("--validate", "validators"), ("--write-scope", "write_scopes")])
def test_a_todos_list_does_the_same(goal, flag, field):
    todo = goal.add("t", flag, "one")
    goal.ok("todo", "update", todo, "--add", flag, "two")
    assert goal.ok("todo", "update", todo, flag, "three")["dropped"] == {field: ["one", "two"]}
    assert goal.show(todo)[field] == ["three"]


def test_a_gate_with_options_asks_for_an_answer(goal):
    todo = goal.add("t")
    ask = ("gate", "open", "Which?", "--blocks", todo, "--option", "CSV", "--option", "TSV")
    gate = goal.ok(*ask)["gate"]["gate_id"]
    by_name = ("operator-gate", "--gate", gate, "--decision", "approve", "--reason-summary", "Fine")
    for command in (("gate", "approve", gate), ("gate", "approve", gate, "--answer", " "), by_name):
        error = goal.fails(*command, code=2)
        assert (error["code"], '"CSV", "TSV"' in error["message"]) == ("answer_required", True)
    assert goal.ok("status")["attention_queue"]["items"][0]["command"].endswith(f"{gate} --answer TEXT")
    assert goal.ok("global-gates")["gates"][0]["command"].endswith(f"{gate} --answer TEXT")
    goal.ok(*by_name, "--answer", "Neither; use JSON")
    assert goal.should_run("a")["gate_answers"][0]["answer"] == "Neither; use JSON"
    goal.ok("gate", "reject", goal.ok(*ask)["gate"]["gate_id"])


def test_an_inbox_covers_each_goal_that_is_named(goal, monkeypatch):
    for goal_id in ("h", "i"):
        goal.ok("bootstrap", "--goal-id", goal_id, "--objective", "More", "--agent", "a", "--no-hooks")

    def covered(*flags):
        return {lane["goal_id"] for lane in goal.ok("global-summary", *flags)["lanes"]}

    assert covered("--goal-id", "g", "--goal-id", "h") == {"g", "h"}
    assert covered() == {"g", "h", "i"}
    assert "--goal-id typo" in json.dumps(goal.ok("global-gates", "--goal-id", "g", "--goal-id", "typo"))
    monkeypatch.setenv("LOOPX_GOAL_ID", "i")
    assert (covered(), covered("--goal-id", "h")) == ({"i"}, {"h"})


def test_every_option_keeps_or_refuses_a_second_value():
    for operation in (each for noun in catalog.NOUNS for each in catalog.under(noun)):
        required = [each for each in options.own_fields(operation) if "[required]" in options.described(each)]
        for field in (*options.own_fields(operation), *options.common_fields(operation)):
            if field.metadata.get("positional") or options.is_flag(field):
                continue
            args = [options.flags(field), "one", options.flags(field), "two"]
            for other in (each for each in required if each is not field):
                args += ["x"] if other.metadata.get("positional") else [options.flags(other), "x"]
            if options.is_many(field):
                assert options.Parser(operation).read(args)[field.name] == ["one", "two"]
            else:
                with pytest.raises(UsageError, match="takes one value"):
                    options.Parser(operation).read(args)


def test_contradictions_are_refused_and_a_plain_repeat_is_not(goal):
    one, two = goal.add("one"), goal.add("two")
    goal.fails("--goal-id", "g", "todo", "list", "--goal-id", "h", code=2)
    goal.fails("goal", "configure", "--spawn-allowed", "--no-spawn-allowed", code=2)
    goal.fails("goal", "pause", "g", "--goal-id", "h", code=2)
    goal.fails("todo", "supersede", one, "--by", two, "--next", "three", code=2)
    assert goal.fails("todo", "update", one, "--unset", "priority=P3")["code"] == "not_found"
    goal.ok("--goal-id", "g", "todo", "list", "--goal-id", "g")


@pytest.mark.parametrize("verb", ["release", "reopen", "cancel"])
def test_a_reason_that_is_not_kept_is_named(goal, verb):
    todo = goal.add("t")
    goal.ok("todo", verb, todo)
    assert "not kept" in goal.ok("todo", verb, todo, "--reason", "Because")["warnings"][0]


def test_a_long_cycle_gives_a_short_error(goal, tmp_path):
    rows = [{"id": f"t{n}", "title": "t", "depends_on": [f"t{n - 1}"] if n else []} for n in range(300)]
    (tmp_path / "chain.jsonl").write_text("\n".join(map(json.dumps, rows)))
    goal.ok("todo", "add", "--from", tmp_path / "chain.jsonl")
    message = goal.fails("todo", "update", "t0", "--depends-on", "t299")["message"]
    assert "t0 -> t299 -> " in message
    assert "(291 more)" in message
    assert len(message) < 200


def test_any_error_is_bounded_and_keeps_both_ends():
    items = ", ".join(f"item {number}" for number in range(10_000))
    error = Session(Call()).safe(Refused("many", items, items))
    for text in (error.message, error.hint):
        assert len(text) < MAX_ERROR_LENGTH + 100
        assert (text[:7], text[-9:]) == ("item 0,", "item 9999")
