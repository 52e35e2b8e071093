"""The scripts that a validator is made of, followed from its command line through the files of a commit.

The product's own files must stay out, or honest changes to them would look like weakened checks. So a file
that a script calls counts only if its exit status is the verdict, or if its name says that it is a check.
"""

import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from posixpath import dirname, join, normpath

from loopx.git import Repo, objects
from loopx.git.objects import Entry
from loopx.work import script_calls

TESTS = re.compile(
    r"(^|/)([Tt]ests?|\w+\.Tests|__tests__|__snapshots__|__mocks__|spec|e2e|testdata)/"
    r"|[._-](test|spec)s?\.\w+$|(^|/)(test_[^/]*|tests?\.\w+|expected[\w-]*\.(txt|out|json))$"
    r"|\.(bats|expected|feature|golden|snap)$"
)
NAMED_AS_CHECK = re.compile(
    r"(^|/)(\.?ci|\.github|checks|hack)/"
    r"|(^|[/_.-])(checks?|asserts?|assertions|smoke)([_.-][^/]*)?$"
    r"|(^|[/_.-])(verify|validate|lint|tests?)([_-][^/.]*)?(\.sh|\.bash)?$"
)
PRODUCT_FOLDER = re.compile(r"(^|/)(src|lib|app|pkg|cmd)/")
NOT_SHELL = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php")
MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
# The files that a task runner reads, by the word that starts it.
TASK_FILES = {
    **dict.fromkeys(("make", "MAKE"), MAKEFILES),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
    "just": ("justfile", "Justfile"),
    "rake": ("Rakefile",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    "pre-commit": (".pre-commit-config.yaml",),
}
RUN_BY_TARGET = (*MAKEFILES, "justfile", "Justfile", ".mk")
WORD = re.compile(r"[\w.][\w./:-]*")
LONGEST_SCRIPT_BYTES = 200_000
LONGEST_LINE = 2_000


class CheckScripts:
    """What these commands run in this commit. `path in scripts` says whether a file is one of them."""

    def __init__(self, repo: Repo, commit: str, commands: Iterable[str]) -> None:
        self._repo = repo
        self._trees = {"": objects.entries(repo, commit)}
        self._folders = {""}  # where a script may be when it calls another
        self._patterns: set[str] = set()
        self._read: set[tuple[str, str]] = set()
        self.texts: list[str] = []  # the commands, and what was followed of the scripts
        for command in commands:
            self._follow(command, caller=None)

    def __contains__(self, path: str) -> bool:
        # A command may change folder first, so each pattern is the end of a path.
        return any(_ends_with(path, pattern) for pattern in self._patterns)

    def _follow(self, text: str, caller: str | None) -> None:
        if (caller or "", text) in self._read:
            return
        self._read.add((caller or "", text))
        text = "\n".join(line[:LONGEST_LINE] for line in text.splitlines())
        self.texts.append(text)
        words = set(WORD.findall(text))
        is_shell = not (caller and caller.endswith(NOT_SHELL))
        self._folders.add(dirname(caller or ""))
        self._folders.update(normpath(word) for word in words if self._entries(normpath(word)))
        if is_shell:
            for runner in sorted(words & TASK_FILES.keys()):
                for name in TASK_FILES[runner]:
                    self._take(name, words)
            for name in re.findall(r"\bmake\b[^;&|\n]* -f *(\S+)", text):
                self._take(name, words)
        for call in dict.fromkeys(script_calls.calls(text, is_shell)):
            if _is_check(call, caller):
                self._take(call.path, words)
            else:  # as written, the path may lack the folder that says what it is
                for path, _ in self._find(call.path):
                    if NAMED_AS_CHECK.search(path):
                        self._take(path, words)

    def _take(self, pattern: str, callers_words: set[str]) -> None:
        self._patterns.add(re.sub(r"^(\.\./)+", "", normpath(pattern)))
        for path, entry in self._find(pattern):
            content = objects.read(self._repo, entry.oid)[:LONGEST_SCRIPT_BYTES]
            if b"\0" in content:
                continue
            text = content.decode(errors="replace")
            if path.endswith(RUN_BY_TARGET):
                text = script_calls.recipes(text, callers_words)
            elif path.endswith("package.json"):
                text = script_calls.package_scripts(text, callers_words)
            self._follow(text, caller=path)

    def _find(self, pattern: str) -> Iterator[tuple[str, Entry]]:
        for folder in sorted(self._folders):
            parent, _, wanted = normpath(join(folder, pattern)).rpartition("/")
            for name, entry in self._entries(parent).items():
                if entry.is_regular_file and fnmatchcase(name, wanted):
                    yield join(parent, name), entry

    def _entries(self, folder: str) -> dict[str, Entry]:
        """A folder's entries, or none if there is no such folder."""
        if folder not in self._trees:
            parent, _, name = folder.rpartition("/")
            entry = self._entries(parent).get(name)
            self._trees[folder] = {}
            if entry and entry.is_tree:
                self._trees[folder] = objects.entries(self._repo, entry.oid)
        return self._trees[folder]


def _is_check(call: script_calls.Call, caller: str | None) -> bool:
    if NAMED_AS_CHECK.search(call.path):
        return True
    if caller is None:
        return call.gives_verdict
    is_under_test = TESTS.search(caller) or PRODUCT_FOLDER.search(call.path)
    return call.gives_verdict and not is_under_test


def _ends_with(path: str, pattern: str) -> bool:
    names = path.split("/")
    wanted = pattern.split("/")
    return len(names) >= len(wanted) and all(map(fnmatchcase, reversed(names), reversed(wanted)))
