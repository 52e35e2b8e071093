"""Random backlogs with failures, conflicts, flakes and kills, on real git and real processes."""

import random
import subprocess

import pytest

from tests.support import size
from tests.turns.support import WORK, response

KINDS = ("good", "good", "flawed", "hopeless", "conflicts", "clashes", "flaky", "own_validator")
INNOCENT = ("good", "flaky", "own_validator", "conflicts")
KILLS = 4

# Work with a `.flaky` file fails the first time that any validator sees it. Two `.clash` files fail together.
VALIDATOR = """
sleep {seconds}
for file in *.flaky; do
    if [ -e "$file" ] && mkdir "$RIG/$file" 2> /dev/null; then exit 1; fi
done
if [ "$(ls *.clash 2> /dev/null | wc -l)" -gt 1 ]; then exit 1; fi
"""


def add_todo(rig, title, kind, flags, seconds):
    """A kill can cut any try short, so a repair goes by the request and the files, not by a count."""
    good = f"echo ok > {title}.txt"
    scripts = {
        "good": good,
        "own_validator": good,
        "flaky": f"{good}; touch {title}.flaky",
        "hopeless": f"echo bad > {title}.txt",
        "flawed": f'case "$request" in *test_{title}*) {good};; *) echo bad > {title}.txt;; esac',
        "conflicts": f"""{good}; {{ grep -s '^t' shared; echo {title}; }} | sort -u > "$RIG/{title}.new"
            cp "$RIG/{title}.new" shared""",
        "clashes": f"{good}; rm -f {title}.clash; ls *.clash || touch {title}.clash",
    }
    if kind == "own_validator":
        flags = [
            *flags,
            "--validate",
            f"""test -e {title}.txt && git rev-parse 'HEAD^{{tree}}' >> {rig.folder}/{title}""",
        ]
    rig.add(title, *flags, does=f"sleep {seconds:.2f}; {scripts[kind]}")


def branch_moves(rig):
    return rig.project.git("reflog", "--format=%H", WORK, check=False).split()


def assert_done_is_on_the_branch(rig):
    files = rig.files()
    for title, row in rig.work().items():
        if row["status"] == "landed":
            assert f"{title}.txt" in files


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(size(2, 40)))
def test_a_random_queue_lands_each_todo_once_and_blames_only_the_guilty(rig, seed):
    chance = random.Random(seed)
    project = rig.project
    project.git("config", "core.logAllRefUpdates", "always")
    for agent in "cd"[: chance.randrange(3)]:
        project.ok("agent", "add", agent)
    if chance.random() < 0.25:
        rig.configure("--validate-every-commit")
    script = VALIDATOR.format(seconds=chance.choice((0, 0.1, 0.3)))
    if chance.random() < 0.3:
        script = f'exec 9> "$RIG/port"; flock -n 9 || {{ echo "Address already in use"; exit 1; }}{script}'
    rig.validator_also(script)
    kinds = {}
    for number in range(chance.randint(6, size(8, 12))):
        landing = [title for title, kind in kinds.items() if kind != "hopeless"]
        flags = []
        if landing and chance.random() < 0.25:
            flags = ["--depends-on", rig.ids[chance.choice(landing)]]
        title = f"t{number:02}"
        kinds[title] = chance.choice(KINDS)
        add_todo(rig, title, kinds[title], flags, chance.random() * 0.3)

    for _ in range(KILLS):
        run = rig.start("run", "--until-idle")
        try:
            run.wait(chance.uniform(0.5, 2.0))
        except subprocess.TimeoutExpired:
            run.kill()
            run.wait()
        assert_done_is_on_the_branch(rig)
    assert response(rig.start("run", "--until-idle"))["stopped_by"] == "idle"

    # The branch moved only forward, and only to trees that passed the validators of all that it gained.
    passed = {*rig.lines("passed"), rig.tree("main")}
    previous = "main"
    for commit in reversed(branch_moves(rig)):
        project.git("merge-base", "--is-ancestor", previous, commit)
        assert rig.tree(commit) in passed
        for title in project.git("log", "--format=%s", f"{previous}..{commit}").lower().split():
            assert kinds[title] != "own_validator" or rig.tree(commit) in rig.lines(title)
        previous = commit
    assert previous == project.git("rev-parse", WORK)

    # Done means on the branch, exactly once, and the rest is off it.
    wanted = [title for title, kind in kinds.items() if kind != "hopeless"]
    assert sorted(rig.landed()) == wanted
    assert [title for title in kinds if rig.todo(title)["status"] == "done"] == wanted
    assert [name.removesuffix(".txt") for name in rig.files() if name.endswith(".txt")] == wanted
    conflicting = [title for title in kinds if kinds[title] == "conflicts"]
    assert not conflicting or rig.text("shared").split() == conflicting

    # No innocent todo was told that it failed, and only the hopeless ones have a question.
    for title, kind in kinds.items():
        for request in rig.requests(title):
            assert kind not in INNOCENT or "The validator" not in str(request["resume"])
    assert len(rig.gates()) == len(kinds) - len(wanted)
    assert project.ok("check")["ok"]
