import os

import pytest

from loopx.capabilities.poll import poll_due
from loopx.commands import capability
from loopx.kernel.call import Call
from loopx.session import Session
from tests.capabilities.conftest import EXAMPLE
from tests.support import ROOT

TEMPLATE = """\
import os, sys, time
from loopx.capabilities.api import *

def observe(view):
    {observe}

def decide(view, seen):
    yield Observe("odd:first")
    {decide}

extension = Extension(
    [Capability({name!r}, "Odd.", decide)], [Provider("odd", {serves!r}, observe)], {permissions!r}, {timeout}
)
"""
ALL = ["observe", "add_todo", "withdraw", "open_gate", "forget"]


@pytest.fixture
def install(tmp_path, use_site):
    """Installs, or upgrades, a small extension called `odd`."""
    site = tmp_path / "site"
    info = site / "odd-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: odd\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[loopx.extensions]\nodd = odd:extension\n")
    use_site(site)

    def write(source=None, **parts):
        usual = {"observe": "return 1", "decide": "", "name": "odd", "serves": "odd"}
        (site / "odd.py").write_text(
            source or TEMPLATE.format(**{**usual, "permissions": ALL, "timeout": 20, **parts})
        )
        return site

    return write


def switch_on(project):
    project.ok("extension", "enable", "odd")
    project.ok("capability", "enable", "odd")


@pytest.mark.slow
def test_the_example_takes_an_observation_through_to_a_commit(goal, example_site, use_site):
    use_site(example_site)
    waiting = goal.add("Announce 1.2")
    goal.ok("todo", "defer", waiting, "--resume-when", "observed:release:1.2")
    listed = goal.ok("extension", "list")["extensions"][-1]
    assert (listed["extension_id"], listed["version"], listed["enabled"]) == ("release-watch", "1.0", False)
    assert goal.fails("capability", "enable", "release")["code"] == "capability_not_found"

    assert "observe, add_todo" in goal.run("extension", "enable", "release-watch").out
    goal.ok("capability", "enable", "release")
    assert goal.ok("capability", "run")["changed"] is False
    (goal.path / "VERSION").write_text("1.2\n")
    before = goal.tip
    assert goal.ok("capability", "run", "--dry-run")["would_change"] and goal.tip == before
    goal.ok("capability", "run")

    assert goal.git("rev-parse", "loopx/state^") == before
    ready = [todo["title"] for todo in goal.ok("todo", "list", "--ready")["todos"]]
    assert ready == ["Announce 1.2", "Write the release notes for 1.2"]
    [said] = goal.should_run("a")["interaction_contract"]["agent_context"]["contributions"]
    assert said["guidance"] == ["The current version is 1.2."]
    assert goal.ok("capability", "run")["changed"] is False
    assert "release:latest  version: 1.2" in goal.run("capability", "show", "release").out
    assert goal.ok("extension", "doctor")["healthy"] and goal.ok("check")


def test_the_docs_print_the_example_as_it_is():
    page = (ROOT / "docs" / "extensions.md").read_text()
    assert (EXAMPLE / "loopx_release_watch.py").read_text() in page


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ({"observe": "raise RuntimeError('broken')"}, "extension_failed"),
        ({"observe": "os._exit(3)"}, "extension_failed"),
        ({"observe": "return object()"}, "extension_failed"),
        ({"observe": "return 'x' * (2 << 20)"}, "extension_failed"),
        ({"decide": "sys.exit(0)"}, "extension_failed"),
        ({"observe": "time.sleep(60)", "timeout": 0.5}, "extension_timeout"),
        ({"decide": "yield {'should_run': True}"}, "transition_refused"),
        (
            {"decide": "yield dict(kind='add_todo', key='k', title='t', validators=['x'])"},
            "transition_refused",
        ),
        ({"decide": "yield Observe('pr_merged:#12')"}, "transition_refused"),
        ({"decide": "yield Withdraw(view.todos[0].todo_id)"}, "transition_refused"),
        ({"decide": "yield AddTodo('k', 't')", "permissions": ["observe"]}, "transition_refused"),
        ({"decide": "yield AddTodo('k', 't', priority='now')"}, "bad_observation"),
    ],
)
def test_a_faulty_extension_changes_nothing_and_breaks_nothing(goal, install, parts, code):
    install(**parts)
    todo = goal.add("Ordinary work")
    switch_on(goal)
    before = goal.tip
    ran = goal.run("capability", "run", "--format", "json")
    assert (ran.code, ran.json["capabilities"][0]["error"]["code"], goal.tip) == (1, code, before)
    assert goal.should_run("a")["selected_todo"]["todo_id"] == todo


def test_one_failure_stops_no_other_capability_nor_the_run_loop(goal, install):
    install(observe="raise RuntimeError('broken')")
    switch_on(goal)
    goal.ok("capability", "enable", "operator_inbox", "--set", "folder=mail")
    (goal.path / "mail").mkdir()
    (goal.path / "mail" / "1.txt").write_text("Done yet?")
    session = Session(Call(project=str(goal.path)))
    [warning] = poll_due(session, "g")
    assert "RuntimeError: broken" in warning
    assert goal.should_run("a")["selected_todo"]["action_kind"] == "operator_reply"
    assert poll_due(session, "g") == []  # it is not due again yet


def test_shared_state_alone_runs_no_extension(goal, install, tmp_path):
    install()
    switch_on(goal)
    other = goal.clone(tmp_path / "other")
    other.ok("init", "--local", "--no-hooks")
    install(f"open({str(tmp_path / 'loaded')!r}, 'w')")
    assert "no extension enabled here" in other.ok("capability", "run")["warnings"][0]
    assert not other.ok("capability", "show", "odd")["capability"]["available"]
    assert other.ok("extension", "list")["extensions"][-1]["enabled"] is False
    assert other.fails("extension", "enable", "odd", "--agent-id", "a")["code"] == "operator_only"
    assert not (tmp_path / "loaded").exists()


@pytest.mark.slow
def test_an_upgrade_gains_no_permission_until_it_is_enabled_again(goal, install, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    install(permissions=["observe"])
    switch_on(goal)
    install(decide="yield OpenGate('k', 'Go on?')")
    assert goal.run("capability", "run").code == 1
    assert "has changed" in goal.run("extension", "doctor").out
    assert goal.ok("extension", "enable", "odd")["changed"]
    goal.ok("capability", "run")
    [gate] = goal.ok("gate", "list")["gates"]
    goal.ok("gate", "approve", gate["gate_id"])
    assert goal.ok("capability", "run")["changed"] is False
    assert goal.ok("extension", "disable", "odd")["changed"]
    assert goal.ok("capability", "run")["capabilities"] == []


@pytest.mark.parametrize(
    ("parts", "code"),
    [
        ({"source": "import no_such_module"}, "extension_failed"),
        ({"source": "extension = 1"}, "extension_failed"),
        (
            {"source": "from loopx.capabilities.api import *\nextension = Extension(api=9)"},
            "extension_incompatible",
        ),
        ({"name": "pr_merged"}, "extension_invalid"),
        ({"permissions": ["approve_gate"]}, "extension_invalid"),
    ],
)
def test_a_broken_package_is_not_enabled(goal, install, parts, code):
    install(**parts)
    assert goal.fails("extension", "enable", "odd")["code"] == code
    assert goal.ok("extension", "list")["extensions"][-1]["enabled"] is False


def test_an_extension_can_provide_for_a_built_in_capability(goal, install):
    install(serves="pr_watch", observe="return {'#7': dict(state='merged', checks='none', review='none')}")
    todo = goal.add("After the merge", "--resume-when", "pr_merged:#7")
    goal.ok("extension", "enable", "odd")
    goal.ok("capability", "enable", "pr_watch", "--set", "provider=odd")
    confined = Session(Call(project=str(goal.path)), confined=True).run(capability.run, capability.Poll())
    assert confined["capabilities"][0]["error"]["code"] == "confined"
    goal.ok("capability", "run")
    assert goal.should_run("a")["selected_todo"]["todo_id"] == todo


def test_private_text_from_an_extension_is_masked(goal, install):
    token = "ghp_" + os.urandom(18).hex()
    install(decide=f"yield Observe('odd:2', {{'said': 'use {token}'}}, ['see {token}'])")
    switch_on(goal)
    assert goal.ok("capability", "run")["changed"]
    assert token not in goal.git("log", "-p", "loopx/state")
