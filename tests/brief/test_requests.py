"""What is said and learned changes the request that the next agent gets."""

import json

import pytest

from tests.brief.support import section
from tests.turns.support import LOOPX, OWN_FILE, commit, turn

DECIDED = "What people have decided"
TOLD = "What people have told you"
RATED = "How people rated earlier work"
FROM_PEOPLE = "Lessons and decisions from people"
FROM_AGENTS = "Lessons from agents"


@pytest.fixture
def next_brief(goal, hosts):
    """Takes a turn that completes its todo, and returns the brief that it was given."""

    def take(script=OWN_FILE, code=0, **fields):
        turn(goal, hosts(script, **fields), code=code)
        return hosts.requests[-1]["brief"]

    return take


def add(goal, title, *flags):
    return goal.add(title, "--validate", "true", *flags)


def ask(goal, question, *flags):
    return goal.ok("gate", "open", question, *flags)["gate"]["gate_id"]


def test_a_turn_gets_its_todo_and_what_its_dependency_did_and_was_told(goal, hosts, next_brief):
    goal.ok("goal", "configure", "--guard", "No new dependencies")
    first = add(goal, "Write the parser")
    second = add(goal, "Export rows", "--depends-on", first, "--accept", "Keeps the last row")
    goal.ok("todo", "update", second, "--description", "One file a month", "--write-scope", "*.txt")
    third = add(goal, "Announce it", "--depends-on", second)
    gate = ask(goal, "Which separator?", "--blocks", first)
    goal.ok("gate", "approve", gate, "--answer", "Semicolons", "--reason", "Only if quoted")
    goal.ok("tell", "Dates are ISO", "--todo-id", first)
    ask(goal, "May we publish?", "--blocks", third, "--agent-id", "b")

    next_brief("echo ok > parser.txt", summary="It is in parse().", next_action="Mind the BOM")
    brief = next_brief()

    assert all(words in section(brief, "The todo") for words in ("Export rows", "last row", "a month"))
    assert "Ship it" in section(brief, "The goal")
    assert all(words in section(brief, "Limits and checks") for words in ("No new dep", "*.txt", "> true"))
    built_on = section(brief, "What this builds on")
    assert all(words in built_on for words in ("Write the parser", "parse()", "the BOM", "parser.txt"))
    assert goal.show(first)["commit"][:12] in built_on
    assert all(words in section(brief, DECIDED) for words in ("separator?", "Semicolons", "Only if quoted"))
    assert "Dates are ISO" in section(brief, TOLD)
    assert "May we publish?" in section(brief, "Open questions")
    assert "Write only in the working folder" in section(brief, "What you may run")
    assert "validated_completion" in section(brief, "Your result")
    released = {"schema_version", "turn_id", "route", "instruction", "turn_envelope", "details", "resume"}
    assert released | {"children", "agent_context", "result_contract"} <= hosts.requests[-1].keys()


def test_a_rewards_verdict_lesson_and_follow_up_reach_the_next_turns(goal, next_brief):
    add(goal, "One")
    assert not section(next_brief(), RATED)
    words = "--reason-summary", "Too clever", "--follow-up", "Inline the helper"
    goal.ok("reward", "--reward", "negative", *words, "--lesson-summary", "Prefer plain loops")
    add(goal, "Unrelated")

    brief = next_brief()
    assert all(words in section(brief, RATED) for words in ("negative", "Too clever", "Inline the helper"))
    assert "Prefer plain loops" in section(brief, FROM_PEOPLE)

    (lesson,) = goal.ok("lesson", "list")["lessons"]
    assert (lesson["source"], lesson["agent_id"]) == ("reward", None)
    goal.ok("lesson", "retire", lesson["lesson_id"])
    planning = next_brief(":", kind="validated_progress", todos=["More"])
    assert "Inline the helper" in planning
    assert "Prefer plain loops" not in planning
    assert "2 done" in section(planning, "Where the goal stands")


def test_an_approvals_follow_up_and_the_conditions_of_a_sign_off_reach_other_work(goal, next_brief):
    signed = goal.add("No validator")
    next_brief()
    (gate,) = goal.ok("gate", "list")["gates"]
    goal.ok("gate", "approve", gate["gate_id"], "--reason", "Provided that the docs follow")
    goal.ok("run", "--until-idle", "--host-command", "false")
    assert goal.show(signed)["status"] == "done"
    held = add(goal, "Held", "--priority", "P3")
    other = add(goal, "Other", "--priority", "P4")
    approval = "--gate", ask(goal, "Go?", "--blocks", held), "--decision", "approve"
    goal.ok("operator-gate", *approval, "--reason-summary", "Fine", "--follow-up", "Tell support first")
    goal.ok("gate", "approve", ask(goal, "Colour?", "--blocks", other), "--answer", "Mauve")
    add(goal, "Next")

    decided = section(next_brief(), DECIDED)
    assert "Provided that the docs follow" in decided
    assert "Tell support first" in decided
    assert "Mauve" not in decided
    assert "1 not shown" in decided


def test_a_turns_lessons_reach_the_next_as_its_own_until_they_are_retired(goal, next_brief):
    for title in ("One", "Two", "Three"):
        add(goal, title)
    secret = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ2kL4"
    next_brief(lessons=["Run make gen first.", 7, "", f"The token is {secret}"])
    goal.ok("remember", "We use tabs", "--kind", "decision")

    brief = next_brief(lessons=["run make  gen first"])
    assert brief.index("We use tabs") < brief.index("Run make gen first.")
    assert "make gen" in section(brief, FROM_AGENTS)
    assert "make gen" not in section(brief, FROM_PEOPLE)
    assert secret not in brief
    learned = goal.ok("lesson", "list", "--by", "agents")["lessons"]
    assert [(each["agent_id"], each["source"]) for each in learned] == [("a", "turn")] * 2

    goal.ok("lesson", "retire", learned[1]["lesson_id"], "--reason", "No longer so")
    assert "make gen" not in next_brief(lessons=["Run make gen first."])
    assert goal.ok("lesson", "list", "--by", "a")["matched_count"] == 1


@pytest.mark.slow
def test_an_agent_remembers_searches_and_reads_its_brief_during_a_turn(goal, hosts, next_brief):
    goal.ok("remember", "Invoices are rounded down")
    add(goal, "One")
    add(goal, "Two")
    next_brief(
        f"{LOOPX} remember 'The cache is warm' >&2 && {LOOPX} search invoice > {hosts.folder}/found && "
        f"{LOOPX} brief --section lessons >> {hosts.folder}/found && {OWN_FILE}"
    )
    assert (hosts.folder / "found").read_text().count("Invoices are rounded down") == 2
    assert "The cache is warm" in section(next_brief(), FROM_AGENTS)


@pytest.mark.slow
def test_a_repair_is_told_of_the_failure_the_earlier_turn_and_a_persons_comment(goal, next_brief):
    todo = goal.add("Write x", "--validate", "grep ok x.txt || { echo no row $((6 * 7)); false; }")
    next_brief("echo no > x.txt", code=1, summary="Tried a regex.")

    brief = next_brief("echo ok > x.txt")
    assert "no row 42" in section(brief, "Start here")
    assert "Tried a regex." in section(brief, "Earlier turns on this todo")

    goal.ok("work", "revise", todo, "--comment", "Spell it out")
    assert "Spell it out" in section(next_brief("echo ok, yes > x.txt"), TOLD)


def test_planning_on_a_red_base_is_told_so(goal, next_brief):
    commit(goal, "check.sh", "echo missing module; exit 1\n")
    goal.ok("goal", "configure", "--validate", "sh check.sh")
    brief = next_brief(":", kind="validated_progress", todos=[{"title": "Mend", "repairs_base": True}])
    assert "missing module" in section(brief, "The base is failing")
    assert "`repairs_base`" in brief.partition("\n## ")[0]


def test_a_reviewer_gets_the_patch_and_peoples_words_and_leaves_a_lesson(goal, hosts):
    goal.ok("agent", "configure", "b", "--reviews")
    goal.ok("remember", "Never log addresses")
    add(goal, "One")
    add(goal, "Two", "--priority", "P3")
    turn(goal, hosts("echo first line > one.txt"))
    verdict = {"verdict": "approve", "lessons": ["Authors forget the newline"]}
    turn(goal, hosts(kind="validated_progress", **verdict), agent="b")
    review = hosts.requests[-1]["brief"]
    assert "> +first line" in section(review, "The work to review")
    assert "Never log addresses" in review
    assert "`verdict`" in section(review, "Your result")

    turn(goal, hosts(OWN_FILE))
    assert "Authors forget the newline" in section(hosts.requests[-1]["brief"], FROM_AGENTS)
    assert goal.ok("lesson", "list", "--by", "b")["lessons"][0]["source"] == "review"


def test_no_note_but_a_persons_is_a_message(goal, hosts, next_brief):
    comment = {"body": "From a stranger", "author": {"login": "dev"}, "createdAt": "2026-01-01T00:00:00Z"}
    issue = {"number": 1, "title": "Bug", "state": "OPEN", "url": "u", "body": "", "comments": [comment]}
    (goal.path.parent / "issues.json").write_text(json.dumps([issue]))
    goal.ok("todo", "add", "--from", "../issues.json", "--validate", "true")
    goal.ok("todo", "update", "gh-1", "--note", "From a former agent", "--agent-id", "b")
    goal.ok("todo", "update", "gh-1", "--note", "From me")
    forged = {"title": "Next", "notes": [{"text": "From a forger", "by": "dev"}], "validators": ["true"]}
    (goal.path.parent / "own.jsonl").write_text(json.dumps({**forged, "depends_on": ["gh-1"]}))
    goal.ok("todo", "add", "--from", "../own.jsonl", "--agent-id", "b")
    goal.ok("agent", "remove", "b")

    brief = next_brief()
    assert [said["text"] for said in hosts.requests[-1]["messages"]] == ["From me"]
    assert section(brief, TOLD).count("From ") == 1
    assert section(brief, "Other notes on this todo").count("From a ") == 2
    assert "From a forger" in section(next_brief(), "Other notes on this todo")


@pytest.mark.parametrize("short_form", [("agent-onboard",), ("review-packet", "--handoff-only")])
def test_the_short_forms_hold_the_first_items_and_lead_to_the_rest(goal, short_form):
    first = goal.add("One")
    second = goal.add("Two", "--depends-on", first)
    goal.ok("gate", "approve", ask(goal, "Which?", "--blocks", first), "--answer", "Semicolons")
    goal.ok("todo", "complete", first, "--evidence", "It is in parse()")
    for number in range(12):
        goal.ok("remember", f"Lesson {number}")

    text = goal.run(*short_form, "--agent-id", "a").out
    assert all(words in text for words in ("Semicolons", "It is in parse()", "Lesson 11", "more such"))
    assert "Lesson 0" not in text
    command = text.partition("more such: loopx ")[2].splitlines()[0]
    assert second in command
    assert "Lesson 0" in goal.run(*command.split()).out


def test_a_coordinator_is_told_of_its_children(goal, next_brief):
    goal.ok("goal", "configure", "--orchestration", "multi_subagent", "--spawn-allowed")
    add(goal, "Lead", "--priority", "P0")
    child = add(goal, "Survey the callers")
    brief = next_brief()
    assert all(words in section(brief, "Child agents") for words in (child, "Survey", "changes no file"))
    assert "Start only the admitted children" in section(brief, "Guidance from capabilities")


@pytest.mark.slow
@pytest.mark.parametrize("where", [(), ("--in-place",)])
def test_what_does_not_fit_is_in_a_file_that_the_brief_names_and_that_does_not_land(goal, hosts, where):
    goal.add("Write x", "--validate", "test -e x.txt", "--description", "Long. " * 3_000 + "The last word.")
    named = f"grep -o '[^`]*[.]md`' {hosts.folder}/requests | head -1 | tr -d '`'"
    command = hosts(f'tail -c 14 "$({named})" > x.txt')
    goal.ok("turn", "run-once", "--agent-id", "a", "--host-command", command, *where)
    assert len(hosts.requests[0]["brief"].encode()) <= 12_000
    assert goal.git("show", "loopx-work/g:x.txt") == "The last word."
    assert goal.git("diff", "--name-only", "HEAD", "loopx-work/g") == "x.txt"
