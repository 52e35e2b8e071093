"""Reading a script for the files that it runs. This goes by the text alone, and runs nothing."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

PATH = r"(?P<path>[\w.*][\w./*@+-]*)"
INTERPRETERS = (
    r"(ba|da|z)?sh|python[\d.]*|node|tsx|ts-node|bun|deno run|ruby|perl|php|bats|uv run|coverage run"
    r"|sys\.executable|process\.execPath|\$[({]?(PYTHON|SHELL|NODE)\w*[)}]?"
)
# `-n`, `-c`, `-m` and `--check` are left out: what follows them is not run as a file.
INTERPRETED = re.compile(rf"(?<![\w.-])({INTERPRETERS}) +(-[A-Zbeuvx]+ +|-o \w+ +)*{PATH}")
COMMAND_START = r"(^|[;&|({!]|\b(if|then|else|do|exec|time|env|command)\b|\btimeout \w+)[\s@+-]*(\w+=\S* +)*"
SOURCED = re.compile(rf"{COMMAND_START}(source|\.|s?include) +{PATH}")
PROGRAM = re.compile(rf"{COMMAND_START}(?=[\w.-]+/){PATH}")
SHELL_FILE = re.compile(rf"(?=\S+\.(sh|bash)\b){PATH}")
RUN_PARTS = re.compile(rf"\brun-parts +(-\S+ +)*{PATH}")
PYTHON_IMPORT = re.compile(r"(?:^\s*from|^\s*import|\bpython[\d.]* -m) +(?P<module>[\w.]+)", re.MULTILINE)
NODE_IMPORT = re.compile(r"""(?:require\(|from |import )['"](?P<path>\.[\w./-]+)""")

ASSIGNMENT = re.compile(r"^\s*(?:export +)?(\w+) *[:?]?= *(\S+) *$|\bfor (\w+) in ([^;\n]+)", re.MULTILINE)
VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\}|\((\w+)\))")
UNKNOWN_FOLDER = re.compile(r"(\$\([^()]*(\([^()]*\)[^()]*)?\)|\$\{[^}]*\}|\$\w+)/")
MOST_EXPANSIONS = 50
# A script that looks at what a program prints is testing that program. One that only asks whether it
# failed has handed the verdict to it.
CAPTURED = re.compile(r"\$\((?!\w+\))[^()]*\)(?! *\|\|)|`[^`]*`|.*\b(check_output|capture_output)\b.*")
PIPED = re.compile(r"[^;&|]*(2>&1 *)?\|(?!\|)(?! *(tee|tail|head|cat)\b)")

MAKE_RULE = re.compile(
    r"^(?P<targets>[^\s:=#][^:=\n]*):(?!=)(?P<needs>.*)(?P<recipe>(\n+[ \t].*)*)", re.MULTILINE
)


class Call(NamedTuple):
    path: str  # as written, so it may be a glob, or start in any folder
    gives_verdict: bool  # its exit status counts, rather than what it prints or defines


def calls(text: str, is_shell: bool) -> Iterator[Call]:
    """The files that a command line or a script runs or imports."""
    for found in PYTHON_IMPORT.finditer(text):
        yield Call(found["module"].strip(".").replace(".", "/") + ".py", False)
    for found in NODE_IMPORT.finditer(text):
        yield Call(found["path"], False)
        yield Call(found["path"] + ".*", False)
    patterns = [INTERPRETED, SOURCED, PROGRAM]
    if not is_shell:
        patterns = [INTERPRETED, SHELL_FILE]
    for line in _lines(text):
        unexamined = PIPED.sub(";", CAPTURED.sub("", line))
        for pattern in patterns:
            yield from (Call(found["path"], True) for found in pattern.finditer(unexamined))
            yield from (Call(found["path"], False) for found in pattern.finditer(line))
        yield from (Call(found["path"] + "/*", True) for found in RUN_PARTS.finditer(line))


def _lines(text: str) -> Iterator[str]:
    """The commands without comments and quotes, with each variable replaced by its values."""
    text = re.sub(r"(?m)^\s*(#|//).*", "", text)
    text = re.sub(r"\\\n|(?<=[,\[(])\s*\n", " ", text)
    text = re.sub(r"""["']""", "", text).replace("$$", "$")
    text = re.sub(r"[,\[\]]", " ", text)
    values: dict[str, list[str]] = {}
    for name, value, loop_name, loop_values in ASSIGNMENT.findall(UNKNOWN_FOLDER.sub("./", text)):
        values.setdefault(name or loop_name, []).extend((value or loop_values).split())
    for line in text.splitlines():
        versions = [line]
        for found in VARIABLE.finditer(line):
            known = values.get(found[1] or found[2] or found[3], [found[0]])
            versions = [each.replace(found[0], value) for each in versions for value in known]
            del versions[MOST_EXPANSIONS:]
        for version in versions:
            yield UNKNOWN_FOLDER.sub("./", version)


def recipes(makefile: str, words: set[str]) -> str:
    """What a Makefile or justfile may run for a caller with these words: its settings, and those targets."""
    rules = [rule for rule in MAKE_RULE.finditer(makefile) if not rule["targets"].startswith(".")]
    wanted = {word for rule in rules for word in rule["targets"].split() if word in words}
    if rules and not wanted:
        wanted = set(rules[0]["targets"].split())
    parts = [MAKE_RULE.sub("", makefile)]
    while True:
        reached = [rule for rule in rules if wanted.intersection(rule["targets"].split())]
        if not reached:
            return "\n".join(parts)
        for rule in reached:
            rules.remove(rule)
            parts.append(rule["recipe"])
            wanted.update(rule["needs"].split())
            if "MAKE" in rule["recipe"]:
                wanted.update(rule["recipe"].split())


def package_scripts(package: str, words: set[str]) -> str:
    """What a package.json runs for a caller with these words."""
    try:
        scripts = dict(json.loads(package).get("scripts", {}))
    except (ValueError, TypeError, AttributeError):  # the validator itself will say so
        return ""
    names = [name for name in scripts if words & {name, name.removeprefix("pre"), name.removeprefix("post")}]
    return "\n".join(str(scripts[name]) for name in names)
