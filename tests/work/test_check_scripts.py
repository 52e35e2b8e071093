import json

import pytest

from loopx.git import Repo
from loopx.work.check_scripts import CheckScripts

MAKEFILE = """\
PYTHON ?= python3
include rules.mk
.PHONY: all
all: first
\t@$(PYTHON) a.py

first:
\t./b.sh

serve:
\tpython main.py
"""
PACKAGE = {"scripts": {"pretest": "sh a.sh", "test": "npm run x", "x": "node b.js", "start": "node main.js"}}


@pytest.mark.parametrize(
    ("command", "files", "product"),
    [
        ("sh a.sh", {"a.sh": "sh -e b.sh", "b.sh": "./c", "c": "sh a.sh"}, ""),
        ("./t/a.sh", {"t/a.sh": '"$(dirname "$0")/b.sh" 2>&1 | tee log', "t/b.sh": ""}, ""),
        ("sh a.sh", {"a.sh": 'for f in steps/*.sh; do sh "$f"; done', "steps/x.sh": ""}, "steps/x.txt"),
        ("sh a.sh", {"a.sh": "T=tools\nif ! CI=1 $T/b.sh; then exit 1; fi", "tools/b.sh": ". ./c.sh"}, ""),
        ("sh a.sh", {"a.sh": "out=$(sh b.sh) || exit 1\nrun-parts d", "b.sh": "", "d/one": ""}, ""),
        ("cd web && sh a.sh", {"web/a.sh": "python ../b.py", "b.py": ""}, ""),
        ("sh a.sh", {"a.sh": 'test "$(./x.sh)" = 1\n./y.sh | grep 1\n# sh z.sh'}, "x.sh y.sh z.sh"),
        ("sh a.sh", {"a.sh": "sh -n x.sh; shellcheck *.sh; python -m py_compile y.py"}, "x.sh y.py"),
        ("sh a.sh", {"a.sh": "python src/main.py --help\n./lint.sh | grep ok", "lint.sh": ""}, "src/main.py"),
        ("sh tests/run.sh", {"tests/run.sh": "sh x.sh; sh ci/b.sh", "ci/b.sh": ""}, "x.sh"),
        ("make", {"Makefile": MAKEFILE, "a.py": "", "b.sh": "", "rules.mk": ""}, "main.py"),
        ("make first", {"Makefile": MAKEFILE, "b.sh": ""}, "main.py a.py"),
        ("npm test", {"package.json": json.dumps(PACKAGE), "a.sh": "", "b.js": ""}, "main.js"),
        (
            "python a.py",
            {
                "a.py": 'import shop, x\nimport checks\nrun([\n  sys.executable,\n  "b.py"], env={})',
                "b.py": "",
            }
            | {"checks.py": 'run(["./c.sh"]); open("data/x.txt")\ncheck_output(["sh", "x.sh"])', "c.sh": ""},
            "shop.py data/x.txt x.sh",
        ),
        ("node ci/a.js", {"ci/a.js": "require('./b'); require('../x')", "ci/b.js": ""}, "x.js"),
    ],
)
def test_checks_are_followed_and_the_product_is_left_out(repo, command, files, product):
    everything = {**dict.fromkeys(product.split(), ""), **files}
    for name, text in everything.items():
        (repo.path / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.path / name).write_text(text)
    repo.git("add", ".")
    repo.git("commit", "-qm", "Add scripts")
    scripts = CheckScripts(Repo.require(str(repo.path)), repo.git("rev-parse", "HEAD"), [command])
    assert {name for name in everything if name in scripts} == set(files)
