"""The test and set-up commands that a plan proposes."""

import subprocess

import pytest

from loopx.git import Repo
from loopx.planning.project_commands import detect

VENV = "python3 -m venv .venv && .venv/bin/pip install -q"
PYTEST = ".venv/bin/python -m pytest"
NPM = '{"scripts": {"test": "node --test"}}'
CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"


def detected(repo, files):
    for name, text in files.items():
        (repo.path / name).parent.mkdir(exist_ok=True)
        (repo.path / name).write_text(text)
    repo.git("add", ".")
    repo.git("commit", "--allow-empty", "-qm", "Add files")
    return detect(Repo.require(str(repo.path)), repo.git("rev-parse", "HEAD"))


@pytest.mark.parametrize(
    ("files", "validators", "setup"),
    [
        ({}, [], None),
        ({"setup.py": ""}, [PYTEST], f"{VENV} -e . pytest"),
        (
            {"pyproject.toml": "\ufeff[project.optional-dependencies]\r\ndev = []\r\ntest = []\r\n"},
            [PYTEST],
            f"{VENV} -e '.[test]' pytest",
        ),
        (
            {
                "tests/test_a.py": "",
                "requirements-dev.txt": "",
                "requirements/docs.txt": "",
                "requirements;id.txt": "",
            },
            [PYTEST],
            f"{VENV} -r requirements-dev.txt pytest",
        ),
        ({"test_a.py": "def test_a(): pass"}, [PYTEST], f"{VENV} pytest"),
        (
            {"pyproject.toml": "[project]\nname = 'a'\n[dependency-groups]\ntests = []", "uv.lock": ""},
            ["uv run --with pytest python -m pytest"],
            "uv sync --group tests",
        ),
        ({"pyproject.toml": "[broken", "package.json": "[1]"}, [], None),
        ({"package.json": NPM}, ["npm test"], None),
        ({"package.json": NPM, "package-lock.json": ""}, ["npm test"], "npm ci"),
        ({"package.json": NPM, "pnpm-lock.yaml": ""}, ["pnpm test"], "pnpm install --frozen-lockfile"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, [], None),
        ({"Cargo.toml": "", "go.mod": ""}, ["cargo test", "go test ./..."], "cargo fetch && go mod download"),
        ({"gradlew": "", "build.gradle.kts": "", "Makefile": "test:"}, ["./gradlew test"], None),
        ({"Makefile": "test := 1\ncheck: all\n"}, ["make check"], None),
    ],
)
def test_the_committed_files_decide(repo, files, validators, setup):
    assert detected(repo, files) == (tuple(validators), setup)


@pytest.mark.parametrize(
    "files",
    [{"test_a.py": CASE}, {"tests/test_a.py": CASE}, {"tests/test_a.py": CASE, "tests/__init__.py": ""}],
)
def test_a_project_with_only_unittest_needs_no_set_up_and_its_tests_are_found(repo, files):
    (validator,), setup = detected(repo, files)
    ran = subprocess.run(validator, shell=True, cwd=repo.path, capture_output=True, text=True)
    assert (setup, ran.returncode, "Ran 1 test" in ran.stderr) == (None, 0, True)
