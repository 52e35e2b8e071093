"""Recall and false alarms of the real commands, on cases written without sight of the rules.

python -m tests.boundary.survey [SEED]
"""

import base64
import json
import random
import re
import string
import sys
import tempfile
import uuid
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support import Project

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "A": string.ascii_uppercase + string.digits,
    "b": ALNUM + "+/",
    "B": string.ascii_uppercase + "234567",
    "d": "123456789",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "K": "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L",
    "l": string.ascii_lowercase + string.digits,
    "u": ALNUM + "-_",
    "z": string.ascii_letters,
}
# None of these names a key or a password, so a token has to be known by its form.
AROUND = {
    "config": "upstream:\n  value: {}\n",
    "code": 'client = connect("{}", retries=3)',
    "shell": "./deploy.sh {} && echo done",
    "url": "https://acme.io/cb?v={}&page=2",
    "prose": "I tried again with {}. It worked.",
    "chinese": "请使用{}进行部署",
    "log": '{{"output": "step one\\n{}\\nstep two"}}',
}
CATEGORY = {"tokens": "credential", "labelled": "credential"}


class Case(NamedTuple):
    group: str
    template: str
    context: str
    text: str


def fill(template, rng):
    def some(alphabet, count):
        return "".join(rng.choices(alphabet, k=count))

    def encoded(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    def pem():
        kind = rng.choice(["RSA ", "EC ", "OPENSSH ", ""]) + "PRIVATE KEY-----"
        return "\n".join([f"-----BEGIN {kind}", *(fill("<b64>", rng) for _ in range(4)), f"-----END {kind}"])

    named = {
        "": lambda: "",
        "uuid": lambda: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        "pw": lambda: fill("<z4><d1>", rng) + rng.choice("!#@_-") + some(ALNUM, 7),
        "basic": lambda: base64.b64encode(fill("deploy:<a16>", rng).encode()).decode(),
        "jwt": lambda: fill(f"{encoded({'alg': 'HS256'})}.{encoded({'sub': some(ALNUM, 9)})}.<u43>", rng),
        "pem": pem,
        "user": lambda: rng.choice(["mkeller", "zhangwei", "priya.n", "tomasz_k", "dlee42", "Ingrid"]),
        "org": lambda: rng.choice(["northwind", "bluefin", "kestrel"]),
        "o": lambda: str(rng.randint(2, 250)),
        "time": lambda: fill("2026-03-1<d1>T10:2<d1>:07.<d3>Z", rng),
    }

    def part(match):
        name = match[1]
        if name in named:
            return named[name]()
        return some(ALPHABETS[name[0]], int(name[1:]))

    return re.sub(rf"<({'|'.join(named)}|[a-zA-Z]\d+)>", part, template).replace("␤", "\n")


def cases(seed):
    rng = random.Random(seed)
    for section in Path(__file__).with_name("survey_cases.txt").read_text("utf-8").split("\n\n")[1:]:
        head, *templates = section.splitlines()
        group = head.strip("[]")
        if group in ("tokens", "local_path", "private_host"):
            contexts = AROUND
        elif group.endswith("_file"):
            contexts = {"name": "{}"}
        else:
            contexts = {"alone": "{}", "pasted": "Notes so far:\n\n```\n{}\n```", "chinese": "记录如下：{}"}
        for template in templates:
            for context, around in contexts.items():
                yield Case(group, template, context, around.format(fill(template, rng)))


def is_right(case, categories):
    if case.group.startswith("harmless"):
        return not categories
    return CATEGORY.get(case.group, case.group) in categories


def by_scan(project, batch):
    """The cases that `loopx scan` judges wrongly."""
    paths = {}
    for number, case in enumerate(batch):
        if case.context == "name":
            path, content = f"{number}/{case.text}", "x"
        else:
            path, content = f"{number}/a.txt", case.text
        paths[path] = case
        (project.path / path).parent.mkdir(parents=True)
        (project.path / path).write_text(content + "\n", "utf-8")
    project.git("add", "-f", ".")
    found = {path: set() for path in paths}
    for finding in project.run("scan", "--format", "json").json["findings"]:
        found[finding["path"]].add(finding["category"])
    return [case for path, case in paths.items() if not is_right(case, found[path])]


def by_write(project, batch):
    """The cases that `todo add` wrongly takes or refuses."""

    def is_refused(case):
        ran = project.run("--format", "json", "todo", "add", "Note", f"--description={case.text}")
        assert ran.code == 0 or ran.json["error"]["code"] == "boundary_violation", ran.out
        return bool(ran.code)

    return [case for case in batch if is_refused(case) == case.group.startswith("harmless")]


def main(seed="1"):
    batch = list(cases(int(seed)))
    with tempfile.TemporaryDirectory() as folder:
        project = Project.create(Path(folder) / "survey")
        project.ok("bootstrap", "--goal-id", "survey", "--objective", "Measure the scanner", "--no-hooks")
        for judge, given in (by_scan, batch), (by_write, [case for case in batch if case.context != "name"]):
            wrong = judge(project, given)
            for group, count in Counter(case.group for case in given).items():
                missed = [case for case in wrong if case.group == group]
                print(f"{judge.__name__} {group}: {count - len(missed)} of {count} right")
                for template in dict.fromkeys(case.template for case in missed):
                    print(
                        "   ", template[:90], [case.context for case in missed if case.template == template]
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
