"""How a project writes its commit messages, as its settings and its recent history show."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from loopx.git import Repo, history

TYPES = ("feat", "fix", "docs", "test", "refactor", "perf", "build", "ci", "style", "chore", "revert")
HEADER = re.compile(r"(?P<prefix>(?P<type>[a-z]+)(\([^()]+\))?!?: )(?P<subject>\S.*)")
RECENT_COMMITS = 50
SETTINGS_FILES = (".commitlintrc*", "commitlint.config.*", ".czrc", ".cz.*", "cz.toml", "cz.json", "cz.y*ml")
SHARED_SETTINGS = {
    "package.json": r'"(commitlint|commitizen)"\s*:\s*\{',
    "pyproject.toml": r"(?m)^\[tool\.commitizen",
}
# The first pattern that every changed file matches gives the type.
TYPE_BY_FILES = {
    "ci": r"^\.(github/workflows|circleci|ci)/|^\.gitlab-ci\.yml$",
    "test": r"(^|/)(tests?|__tests__|spec)/|(^|/)test_|[._](test|spec)\.",
    "build": r"(package(-lock)?\.json|\.lock|pyproject\.toml|requirements.*\.txt|Makefile|Dockerfile)$",
    "docs": r"(^|/)docs?/|\.(md|mdx|rst|adoc)$",
}
TYPE_BY_TITLE = {
    "fix": r"^(fix|repair|correct|prevent|stop|handle|avoid|resolve)\b|\b(bug|crash|regression)\b",
    "perf": r"^(speed up|optimi[sz]e)\b|\bfaster\b",
    "refactor": r"^(refactor|rename|move|extract|simplify|split|clean|tidy|restructure)\b",
    "chore": r"^(bump|upgrade|remove|delete)\b",
}


class Convention(NamedTuple):
    conventional: bool = False  # Conventional Commits
    types: tuple[str, ...] = TYPES
    capital: bool | None = None  # whether a subject starts with one; None leaves it as it is
    sign_off: bool = False
    width: int | None = None  # of the first line


def of(repo: Repo) -> Convention:
    """The project's convention, as it was when this process first asked."""
    return _read(repo.root, repo.git_dir)


@cache
def _read(root: str, git_dir: str) -> Convention:
    found = _from_history(Repo(root, git_dir))
    settings = _settings_text(Path(root))
    if not settings:
        return found
    # The settings may be JSON, YAML or JavaScript, so only their plainest rules are read.
    if not found.conventional and re.search(r"conventional|angular|type-enum", settings):
        found = found._replace(conventional=True, capital=False, width=100)
    types = _rule(settings, "type-enum")
    if types:
        found = found._replace(types=tuple(types))
    width = _rule(settings, "header-max-length")
    if width and width[0].isdecimal():
        found = found._replace(width=int(width[0]))
    case = _rule(settings, "subject-case")
    if case:
        found = found._replace(capital=case[0] == "sentence-case")
    if "Signed-off-by" in (*_rule(settings, "signed-off-by"), *_rule(settings, "trailer-exists")):
        found = found._replace(sign_off=True)
    if re.search(r"always_signoff\W+true", settings):
        found = found._replace(sign_off=True)
    return found


def _from_history(repo: Repo) -> Convention:
    commits = []
    if repo.resolve("HEAD"):
        # Our own commits would only repeat our earlier guess.
        selection = ("--no-merges", "--invert-grep", "--grep=^Loopx-", "HEAD")
        commits = history.walk(repo, *selection, limit=RECENT_COMMITS)
    headers = [parse_header(commit.subject, TYPES) for commit in commits]
    subjects = [commit.subject for commit in commits]
    sign_off = _most([bool(commit.trailer("Signed-off-by")) for commit in commits])
    if _most([header is not None for header in headers]):
        capital = _most([header["subject"][0].isupper() for header in headers if header])
        return Convention(conventional=True, capital=capital, sign_off=sign_off, width=100)
    if _most([subject[:1].isupper() for subject in subjects]):
        return Convention(capital=True, sign_off=sign_off)
    # One commit called "init" is no convention, and nor is the lower case of "parser: Fix it".
    if len(subjects) >= 5 and _most([subject[:1].islower() and ": " not in subject for subject in subjects]):
        return Convention(capital=False, sign_off=sign_off)
    return Convention(sign_off=sign_off)


def _most(answers: Sequence[bool]) -> bool:
    return sum(answers) * 2 > len(answers)


def _settings_text(root: Path) -> str:
    paths = [path for pattern in (*SETTINGS_FILES, *SHARED_SETTINGS) for path in root.glob(pattern)]
    texts = []
    for path in filter(Path.is_file, paths):
        text = path.read_text(errors="replace")
        start = re.search(SHARED_SETTINGS.get(path.name, ""), text)
        if start:
            texts.append(text[start.start() :])
    found = "\n".join(texts)
    if "commitizen" in found and not re.search(r"cz_(?!conventional)\w+", found):
        found += "\nconventional"  # commitizen's default
    return found


def _rule(settings: str, name: str) -> list[str]:
    """The words of a commitlint rule's value, if the rule is an error and says `always`."""
    found = re.search(
        rf"\b{name}\W+(2|RuleConfigSeverity\.Error)\W+always\b([^\]]*?)(\]|\n\s*[\w-]+:|$)", settings
    )
    if not found:
        return []
    return re.findall(r"\w[\w-]*", found[2])


def parse_header(line: str, types: Sequence[str]) -> re.Match[str] | None:
    """The parts of a Conventional Commits header that has one of these types."""
    found = HEADER.fullmatch(line)
    if found and found["type"] in types:
        return found
    return None


def choose_type(title: str, paths: Sequence[str], allowed: Sequence[str]) -> str:
    choices = []
    for name, pattern in TYPE_BY_FILES.items():
        if paths and all(re.search(pattern, path) for path in paths):
            choices.append(name)
    choices += [name for name, pattern in TYPE_BY_TITLE.items() if re.search(pattern, title, re.I)]
    return next((name for name in (*choices, "feat", "chore") if name in allowed), allowed[0])
