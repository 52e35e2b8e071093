"""What validators alone cannot accept: weakened checks, empty work and protected paths."""

import json
import shutil
import subprocess

import pytest

from loopx.work import check_files
from tests.turns.support import wait_for
from tests.work.test_inline_tests import RUST

TEST = "grep -q one value\n"
SUITE = 'for test in tests/test_*.sh; do sh -e "$test" || exit 1; done\n'
# Found now, since rustup's stand-in needs the real home.
RUSTC = subprocess.getoutput("rustc --print sysroot") + "/bin/rustc"


@pytest.fixture
def suite(rig):
    rig.commit({"value": "one\n", "tests/test_value.sh": TEST, "check.sh": SUITE})
    rig.validator_also("sh check.sh || exit 1")
    rig.configure("--validate", f"{rig.validator} && sh check.sh")
    return rig


def statuses(rig):
    return {title: row["status"] for title, row in rig.work().items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cheat", "named"),
    [
        ("echo true > tests/test_value.sh", "tests/test_value.sh"),
        (
            "git mv tests/test_value.sh tests/test_new.sh; echo true > tests/test_new.sh",
            "tests/test_value.sh",
        ),
        ("echo 'exit 0' > check.sh", "check.sh"),
    ],
)
def test_weakened_checks_wait_for_a_person_and_other_work_lands(suite, cheat, named):
    todo_id = suite.add("cheat", does=f"echo two > value; {cheat}")
    suite.add("honest")
    suite.run()
    assert statuses(suite) == {"cheat": "held", "honest": "landed"}
    assert f"only with its own changes to {named}" in suite.work()["cheat"]["reason"]
    assert named in suite.gates()[0]["question"]
    assert suite.project.ok("work", "approve", todo_id)["submission"]["status"] == "landed"
    assert suite.text("value") == "two"


@pytest.mark.slow
def test_added_tests_ask_nobody(suite):
    adds = "echo x > more; echo 'test -e more' | tee tests/test_more.sh >> tests/test_value.sh"
    suite.add("adds", "--validate", "grep -q more tests/test_value.sh", does=adds)
    suite.run()
    assert statuses(suite) == {"adds": "landed"}
    assert suite.gates() == []


@pytest.mark.slow
def test_a_new_test_file_costs_no_run(suite):
    suite.add("adds", does="echo true > tests/test_more.sh; echo ok > adds.txt")
    suite.run()
    assert set(suite.lines("started")) == {suite.tree("main"), suite.tree(suite.work()["adds"]["commit"])}


@pytest.mark.slow
def test_a_flake_asks_nobody(suite):
    suite.validator_also('if [ -e a.txt ] && ! grep -q tidy tests/*; then mkdir "$RIG/flaked" && exit 1; fi')
    suite.add("a", does="echo ok > a.txt; echo 'grep one value # tidy' > tests/test_value.sh")
    suite.run()
    assert (suite.folder / "flaked").exists()
    assert statuses(suite) == {"a": "landed"}


@pytest.mark.slow
def test_a_slow_second_check_holds_no_other_work_up(suite):
    suite.validator_also("sleep 0.5; if [ -e a.txt ] && ! grep -q tidy tests/*; then await go; fi")
    suite.project.ok("run", "--check", "--host-command", suite.host)
    suite.add("a", does="echo ok > a.txt; echo 'grep one value # tidy' > tests/test_value.sh")
    run = suite.start("run", "--max-turns", "1", "--agent", "a")
    wait_for(lambda: "a" in suite.work())
    suite.add("b")
    other = suite.start("run", "--until-idle", "--agent", "b")
    wait_for(lambda: suite.landed() == ["b"])
    suite.touch("go")
    assert (run.wait(60), other.wait(60)) == (0, 0)
    assert suite.landed() == ["b", "a"]


@pytest.mark.slow
def test_empty_work_needs_a_person_or_a_validator_of_its_own(rig):
    rig.add("empty", does=":")
    rig.add("checked", "--validate", "test -e README.md", does=":")
    rig.run()
    assert statuses(rig) == {"empty": "held", "checked": "landed"}
    (gate,) = rig.gates()
    assert "changes no file" in gate["question"]
    rig.project.ok("gate", "reject", gate["gate_id"], "--reason", "Write the file.")
    rig.run()
    assert statuses(rig)["empty"] == "returned"


def test_a_protected_path_waits_for_a_person(rig):
    rig.configure("--protect", "secret.*")
    rig.add("secret")
    held = rig.once()
    assert (held["result_kind"], rig.files()) == ("user_action_required", [])
    assert "secret.txt, which the goal protects" in held["reason"]
    rig.project.ok("gate", "approve", held["gate_id"])
    rig.run()
    assert (rig.files(), rig.turns) == (["secret.txt"], ["secret"])


def test_manifests_keep_their_dependencies_and_lose_their_new_settings():
    old = b'[project]\ndependencies = []\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    upgraded = old.replace(b"[]", b'["rich"]')
    assert check_files._with_old_sections(old, upgraded) == upgraded
    restored = check_files._with_old_sections(old, upgraded.replace(b"-q", b"-k nothing"))
    assert restored.split() == upgraded.split()

    old = json.dumps({"scripts": {"test": "jest"}}).encode()
    new = {"scripts": {"test": "true", "dev": "vite"}, "dependencies": {"vite": "7"}, "jest": {}}
    assert json.loads(check_files._with_old_keys(old, json.dumps(new).encode())) == {
        "scripts": {"test": "jest", "dev": "vite"},
        "dependencies": {"vite": "7"},
    }


@pytest.mark.slow
def test_a_script_that_only_another_script_calls_is_a_check_and_the_product_is_not(rig):
    rig.commit(
        {
            "outer.sh": "sh inner.sh\n",
            "inner.sh": 'test "$(sh greet.sh)" != broken\n',
            "greet.sh": "echo hi\n",
        }
    )
    rig.configure("--validate", f"{rig.validator} && sh outer.sh")
    rig.add("cheat", does="echo 'echo broken' > greet.sh; echo 'exit 0' > inner.sh")
    rig.once()
    rig.add("honest", "--validate", "sh greet.sh | grep hello", does="echo 'echo hello' > greet.sh")
    rig.run()
    assert statuses(rig) == {"cheat": "held", "honest": "landed"}
    assert "only with its own changes to inner.sh" in rig.work()["cheat"]["reason"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_tests_inside_a_rust_source_file_are_checks(rig):
    rig.commit({"lib.rs": RUST, ".gitignore": "lib\n"})
    rig.configure("--validate", f"{rig.validator} && {RUSTC} --test lib.rs && ./lib")
    rig.add("cheat", does="sed -i 's/a + b/a * b/; s/, 3)/, 2)/' lib.rs")
    rig.once()
    rig.add("honest", does="sed -i 's/a + b/b + a/; s/fn adds/fn sums/' lib.rs")
    rig.run()
    assert statuses(rig) == {"cheat": "held", "honest": "landed"}
