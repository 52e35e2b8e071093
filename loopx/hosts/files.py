"""The files that an adapter or the skills put in a project, by path."""

from loopx.hosts import edits
from loopx.hosts.edits import Edit, WholeFile
from loopx.hosts.surfaces import HOSTS, REPORTS
from loopx.hosts.template import render

Files = dict[str, Edit]
HOOK = "loopx host hook"
SKILL_FOLDERS = {"claude": ".claude/skills", **dict.fromkeys(("codex", "pi", "opencode"), ".agents/skills")}
COMMAND_PATHS = {
    "pi": ".pi/prompts/{}.md",
    "opencode": ".opencode/commands/{}.md",
    "claude": ".claude/skills/{}/SKILL.md",
    "codex": ".agents/skills/{}/SKILL.md",
}
ARGUMENTS = {
    "pi": "$ARGUMENTS",
    # OpenCode runs any !`command` in what it substitutes or appends. A position that is always empty
    # stops it doing either, and the plugin puts the user's words in place of the name.
    "opencode": "LOOPX_ARGUMENTS$999999",
    "claude": "$ARGUMENTS",
    "codex": "(the words after this skill's name in the user's message)",
}


def _markdown(template: str, **values: str) -> WholeFile:
    return WholeFile(render(template, **values), "<!-- {} -->")


def _script(template: str) -> WholeFile:
    return WholeFile(render(template), "// {}")


def _command(surface: str, name: str, template: str) -> Files:
    """The file that gives a host one slash command."""
    skill = ""
    if HOSTS[surface].hooked:
        # The user starts these, never the model; nor should a host that reads another's folder offer them.
        skill = f"name: {name}\ndisable-model-invocation: true\n"
    values = {"surface": surface, "prefix": HOSTS[surface].prefix, "arguments": ARGUMENTS[surface]}
    files: Files = {
        COMMAND_PATHS[surface].format(name): _markdown(f"commands/{template}.md", skill=skill, **values)
    }
    if surface == "codex":
        # Codex reads this in place of `disable-model-invocation`, which Pi heeds in the same folder.
        files[f".agents/skills/{name}/agents/openai.yaml"] = WholeFile(render("openai.yaml"), "# {}")
    return files


def _hooks(surface: str) -> Edit:
    # Exit 2 would block the session, and a missing or older loopx could give that. Codex asks the user
    # to accept a hook again whenever this line changes.
    handler = {"type": "command", "command": f"{HOOK} --surface {surface} || true", "timeout": 30}
    handlers = dict.fromkeys(("SessionStart", "UserPromptSubmit", "Stop"), handler)
    # These only book the usage of a turn that ends with no Stop.
    if surface == "claude":
        handlers |= dict.fromkeys(("StopFailure", "SessionEnd"), handler)
    else:
        brief = {**handler, "timeout": 3}  # the most that Codex allows these two
        handlers |= dict.fromkeys(("Interrupt", "SessionEnd"), brief)
    return edits.hooks(handlers, HOOK)


def adapter(surface: str) -> Files:
    """The files that give a host its commands and its loop."""
    files: Files
    if surface == "pi":
        files = {
            ".pi/extensions/loopx-goal.ts": _script("pi.ts"),
            ".pi/extensions/loopx-loop.mjs": _script("loop.mjs"),
        }
    elif surface == "opencode":
        files = {
            ".opencode/plugins/loopx-goal.js": _script("opencode.js"),
            ".opencode/plugins/loopx-loop.mjs": _script("loop.mjs"),
            **_command(surface, "goal", "plugged"),
            **_command(surface, "loopx", "plugged"),
        }
    elif surface == "claude":
        files = {
            ".claude/settings.json": _hooks(surface),
            ".mcp.json": edits.mcp_server({"command": "loopx", "args": ["mcp"]}),
            **_command(surface, "loopx", "loopx"),
        }
    else:
        files = {
            ".codex/hooks.json": _hooks(surface),
            ".codex/config.toml": edits.TomlTable(render("codex.toml"), "mcp_servers", "loopx"),
            **_command(surface, "loopx", "loopx"),
        }
    for name in (usage.split()[0] for usage in REPORTS):
        files |= _command(surface, name, name)
    return files


def skills(*surfaces: str) -> Files:
    """The skills for these hosts. Hosts that read the same folder share one copy."""
    routine = render("routine.md", identity="--goal-id GOAL --agent-id AGENT").strip()
    return {
        f"{SKILL_FOLDERS[surface]}/{name}/SKILL.md": _markdown(f"skills/{name}.md", routine=routine)
        for surface in surfaces
        for name in ("loopx-turn", "loopx-planning")
    }
