import json
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest
from ruamel.yaml import YAML

from loopx import assets
from loopx.hosts.surfaces import HOSTS
from tests.support import LOOPX, Project

COMMANDS = [
    "loopx",
    *(f"loopx-global-{inbox}" for inbox in ("summary", "gates", "todos", "risks")),
    "loopx-pr-review",
    "loop-goal-summary",
]
SETTINGS = {
    "model": "opus ✓",
    "hooks": {"Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "make lint"}]}]},
}


@pytest.fixture(autouse=True)
def loopx_on_path(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)


def install(project, surface, *flags):
    return project.ok("slash-commands", "--install", "--surface", surface, *flags)


def uninstall(project, surface, *flags):
    return project.ok("slash-commands", "--uninstall", "--surface", surface, *flags)


def install_all(project):
    for surface in HOSTS:
        install(project, surface)
    project.ok("workflow-skills", "--install")


def tree(project):
    """Every file's bytes, and every folder."""
    paths = (path.relative_to(project.path) for path in project.path.rglob("*"))
    return {
        str(path): (project.path / path).is_file() and (project.path / path).read_bytes()
        for path in paths
        if path.parts[0] != ".git"
    }


def write(project, path, text):
    (project.path / path).parent.mkdir(parents=True, exist_ok=True)
    (project.path / path).write_bytes(text.encode())


def adapters(project, *flags):
    return next(check for check in project.ok("doctor", *flags)["checks"] if check["name"] == "adapters")


@pytest.mark.parametrize("surface", HOSTS)
def test_installing_can_be_repeated_and_undone(repo, surface):
    before = tree(repo)
    assert not install(repo, surface, "--dry-run")["changed"]
    assert tree(repo) == before
    paths = [row["path"] for row in install(repo, surface)["files"]]
    assert all(any(name in path for path in paths) for name in COMMANDS)
    installed = tree(repo)
    assert all(b"loopx:managed" in installed[path] for path in paths if not path.endswith(".json"))
    assert not install(repo, surface)["changed"]
    assert tree(repo) == installed
    uninstall(repo, surface)
    assert tree(repo) == before
    assert not uninstall(repo, surface)["changed"]


def test_bindings_go_with_the_last_adapter_and_other_files_stay(goal, monkeypatch):
    install(goal, "claude"), install(goal, "pi")
    monkeypatch.setenv(HOSTS["claude"].marker, "s1")
    goal.ok("host", "activate", "--agent-id", "a")
    write(goal, ".loopx/goal.txt", "Ship it")
    write(goal, ".loopx/registry.json", "{}")
    uninstall(goal, "pi")
    assert list((goal.path / ".loopx/claude").iterdir())
    uninstall(goal, "claude")
    assert set(os.listdir(goal.path / ".loopx")) == {".gitignore", "registry.json"}


def test_everything_installed_is_well_formed_and_public(repo):
    before = tree(repo)
    install_all(repo)
    for path, content in tree(repo).items():
        if path.endswith(".md") and path not in before:
            head = YAML(typ="safe").load(content.decode().split("---\n")[1])
            assert head["description"]
            assert not path.endswith("SKILL.md") or head["name"] == path.split("/")[-2]
    assert tomllib.loads((repo.path / ".codex/config.toml").read_text())["mcp_servers"]["loopx"]["args"] == [
        "mcp"
    ]
    repo.git("add", "-A")
    assert repo.ok("scan")["findings"] == []
    repo.ok("slash-commands", "--uninstall")
    repo.ok("workflow-skills", "--uninstall")
    assert tree(repo) == before


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_users_own_settings_survive(repo, newline):
    own = {
        ".claude/settings.json": json.dumps(SETTINGS, indent=4, ensure_ascii=False) + "\n",
        ".codex/hooks.json": json.dumps(SETTINGS, indent="\t", ensure_ascii=False) + "\n",
        ".mcp.json": json.dumps({"mcpServers": {"other": {"command": "x"}}}, indent=2) + "\n",
        ".codex/config.toml": '# Mine\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "x"\n',
        ".claude/skills/mine/SKILL.md": "Mine\n",
    }
    for path, text in own.items():
        write(repo, path, text.replace("\n", newline))
    (repo.path / ".mcp.json").chmod(0o600)
    before = tree(repo)
    install(repo, "claude"), install(repo, "codex")
    settings = json.loads((repo.path / ".claude/settings.json").read_text())
    assert settings["hooks"]["Stop"][0] == SETTINGS["hooks"]["Stop"][0]
    assert len(settings["hooks"]["Stop"]) == 2
    assert set(tomllib.loads((repo.path / ".codex/config.toml").read_text())["mcp_servers"]) == {
        "other",
        "loopx",
    }
    assert (repo.path / ".mcp.json").stat().st_mode & 0o777 == 0o600
    repo.ok("slash-commands", "--uninstall")
    assert tree(repo) == before


@pytest.mark.parametrize(
    ("surface", "path", "old", "new"),
    [
        ("pi", ".pi/extensions/loopx-goal.ts", "the model failed", "the model broke"),
        ("claude", ".claude/settings.json", "30", "90"),
        ("claude", ".mcp.json", '"mcp"', '"mcp", "--agent-id", "a"'),
        ("codex", ".codex/config.toml", "30", "90"),
        ("codex", ".codex/config.toml", "edits are kept\n", "edits are kept\nrequired = true\n"),
    ],
)
def test_an_edit_is_kept_unless_forced(repo, surface, path, old, new):
    install(repo, surface)
    edited = (repo.path / path).read_text().replace(old, new)
    write(repo, path, edited)
    for change in (install, uninstall):
        assert path in change(repo, surface)["warnings"][0]
        assert (repo.path / path).read_text() == edited
    install(repo, surface, "--force")
    assert (repo.path / path).read_text() != edited


def test_a_file_of_the_users_with_our_name_is_never_touched(repo):
    own = {
        ".agents/skills/loopx/SKILL.md": "Mine\n",
        ".codex/config.toml": '[mcp_servers.loopx]\ncommand = "x"\n',
    }
    for path, text in own.items():
        write(repo, path, text)
    before = tree(repo)
    assert len(install(repo, "codex", "--force")["warnings"]) == 2
    uninstall(repo, "codex", "--force")
    assert tree(repo) == before


@pytest.mark.parametrize(
    ("surface", "path", "text"),
    [
        ("claude", ".mcp.json", '{"a": 1,}'),
        ("claude", ".mcp.json", '{"mcpServers": []}'),
        ("claude", ".claude/settings.json", "[]"),
        ("claude", ".claude/settings.json", '{"hooks": {"Stop": {}}}'),
        ("codex", ".codex/config.toml", "model = "),
        ("codex", ".codex/config.toml", "mcp_servers = {}"),
    ],
)
def test_settings_that_cannot_be_read_stop_the_whole_install(repo, surface, path, text):
    write(repo, path, text)
    before = tree(repo)
    assert path in repo.fails("slash-commands", "--install", "--surface", surface)["message"]
    assert tree(repo) == before


def test_an_inline_table_of_servers_is_named_with_the_cure(repo):
    write(repo, ".codex/config.toml", 'mcp_servers = { x = { command = "x" } }\n')
    message = repo.fails("slash-commands", "--install", "--surface", "codex")["message"]
    assert "[mcp_servers.NAME]" in message and "line" not in message.split()


def test_a_link_out_of_the_project_is_not_followed(repo, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (repo.path / ".pi").symlink_to(tmp_path / "elsewhere")
    assert "out of the project" in repo.fails("slash-commands", "--install", "--surface", "pi")["message"]
    assert not list((tmp_path / "elsewhere").iterdir())


def test_pi_can_be_installed_in_the_folder_that_it_starts_in(repo):
    (repo.path / "web").mkdir()
    install(repo, "pi", "--pi-project", "web")
    assert (repo.path / "web/.pi/extensions/loopx-goal.ts").exists()
    assert not (repo.path / ".pi").exists()


def test_doctor_finds_and_mends_an_old_or_partial_adapter(goal, monkeypatch):
    assert "none installed" in adapters(goal)["detail"]
    with monkeypatch.context() as older:
        older.setattr(assets, "text", lambda name: "An older release\n")
        install(goal, "pi")
    install(goal, "codex")
    (goal.path / ".codex/hooks.json").unlink()
    found = adapters(goal)
    assert found["status"] == "warning"
    for words in ("loopx-goal.ts", ".codex/hooks.json", ".git read-only"):
        assert words in found["detail"]
    assert adapters(goal, "--fix")["status"] == "fixed"
    assert adapters(goal)["status"] == "ok"


def test_the_files_are_the_same_with_the_capability_on_and_off(goal, tmp_path):
    on = Project.create(tmp_path / "on")
    on.ok("bootstrap", "--goal-id", "g", "--objective", "Ship it", "--agent", "a", "--no-hooks")
    on.ok("goal", "configure", "--orchestration", "multi_subagent", "--spawn-allowed", "--max-children", "3")
    contexts = [each.ok("agent-context", "--phase", "before_plan", "--agent-id", "a") for each in (on, goal)]
    assert [bool(each["agent_context"]) for each in contexts] == [True, False]
    install_all(on), install_all(goal)
    assert tree(on) == tree(goal)
    texts = {path: content.decode() for path, content in tree(on).items() if content}
    assert not [
        path for path, text in texts.items() if re.search("(?i)delegat|sub-?agent|spawn|parallel", text)
    ]
    for path, text in texts.items():
        if re.search(r"skills/loopx(-turn|-planning)?/SKILL|loop\.mjs", path):
            assert re.search("agent_context.*when it is null, work alone", text), path


def mentioned(text):
    """Each loopx command line in backquotes, in a JSON `command`, or on an indented line of its own."""
    found = re.findall(
        r'`(loopx [^`\\]+)\\?`|"command": "(loopx .+?)(?: \|\| true)?"|^  (loopx .+)', text, re.M
    )
    return ["".join(groups) for groups in found]


@pytest.mark.slow
def test_every_command_line_that_is_mentioned_runs(goal, github, monkeypatch):
    install_all(goal)
    texts = [content.decode() for content in tree(goal).values() if content]
    for surface in (*HOSTS, "generic"):
        for words in (
            ("start-goal", "--guided", "--goal-text", "Ship it", "--agent-id", "a"),
            ("start-goal", "--guided", "--goal-text", "More", "--agent-id", "a"),
            ("heartbeat-prompt", "--agent-id", "a"),
            ("bootstrap-command-pack", "--agent-id", "a"),
        ):
            texts.append(
                goal.run(*words, "--host-surface", surface).out.replace("--goal-id more", "--goal-id g")
            )
    lines = sorted({line for text in texts for line in mentioned(text)})
    assert len(lines) > 35

    github.attach(goal)
    monkeypatch.setenv("LOOPX_AGENT_ID", "a")
    write(goal, ".loopx/goal.txt", "Ship it")
    write(goal, ".loopx/plan.yaml", "todos:\n- {id: cause, title: Find the cause}\n")
    for surface in ("claude", "codex"):
        monkeypatch.setenv(HOSTS[surface].marker, "s1")
    goal.add("Work")
    start = goal.tip
    for line in lines:
        for ref in ("refs/heads/loopx/state", "refs/loopx/acknowledged"):
            goal.git("update-ref", ref, start)
        todo = goal.ok("todo", "claim", "--next")["todo"]["todo_id"]
        filled = {"TODO": todo, "AGENT": "a", "TEXT": "Ship it", "${who}": "--goal-id=g"}
        filled["GOAL"] = "new" if line.startswith("loopx bootstrap ") else "g"
        words = [filled.get(word, word) for word in shlex.split(line)[1:]]
        if words[:2] == ["host", "hook"]:
            assert subprocess.run([*LOOPX, *words], input=b"{}", capture_output=True).returncode == 0
        else:
            ran = goal.run(*words)
            assert ran.code == 0, f"{line}\n{ran.err}"

    flags = {flag for text in texts for flag in re.findall(r"`(--[a-z-]+)`", text)}
    words = ("todo add", "todo complete", "global-summary", "pr-review")
    helps = "".join(goal.run(*name.split(), "--help").out for name in words)
    assert flags
    assert not [flag for flag in flags if flag not in helps]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".mcp.json", '{"mcpServers":{}}'),
        (".mcp.json", '\ufeff{"mcpServers":{"other":{"args":["a", "b"]}}}\r\n'),
        (".claude/settings.json", "{}\n"),
        (".claude/settings.json", '{"model": "m", "hooks": {"Stop": []}}'),
        (".codex/hooks.json", ""),
        (".codex/config.toml", ""),
        (".codex/config.toml", 'model = "m"'),
    ],
)
def test_uninstalling_leaves_the_users_file_as_it_was(repo, path, text):
    write(repo, path, text)
    before = tree(repo)
    install(repo, "claude"), install(repo, "codex")
    repo.ok("slash-commands", "--uninstall")
    assert tree(repo) == before


def test_uninstalling_keeps_what_the_user_added_since(repo):
    write(repo, ".mcp.json", "{}")
    install(repo, "claude")
    write(repo, ".mcp.json", (repo.path / ".mcp.json").read_text().replace("{", '{"later": 1,', 1))
    uninstall(repo, "claude")
    assert json.loads((repo.path / ".mcp.json").read_text()) == {"later": 1}
