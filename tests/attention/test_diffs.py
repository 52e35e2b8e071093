"""A patch as the dashboard gets it: every line keeps its text and its number."""

import random
import textwrap
from pathlib import Path

from loopx.attention import diffs
from loopx.boundary.engine import Scanner
from loopx.git import Repo, patches


def text_of(line):
    return "".join(span if isinstance(span, str) else span[1] for span in line[3])


def change(repo, **files):
    for name, text in files.items():
        (repo.path / name).write_text(text)
    repo.git("add", "-A")
    repo.git("commit", "-qm", "Change")
    files, patch = patches.between(Repo.require(str(repo.path)), ["HEAD"], ())
    return dict(zip((file.path for file in files), diffs.sections(patch), strict=True))


def test_each_line_is_the_line_of_that_number_in_its_file(repo):
    chance = random.Random(1)
    old = Path(textwrap.__file__).read_text().splitlines()
    tricky = ["-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/x b/x", '"""', "", "\tx = '<b>'"]
    change(repo, **{"a.py": "\n".join(old)})
    for _ in range(5):
        new = [chance.choice(tricky) if chance.random() < 0.05 else line for line in old]
        section = change(repo, **{"a.py": "\n".join(new)})["a.py"]
        lines = [line for hunk in diffs.hunks("a.py", section) for line in hunk["lines"]]
        assert len(lines) > 50
        for line in lines:
            _, old_number, new_number, _ = line
            assert old_number is None or text_of(line) == old[old_number - 1]
            assert new_number is None or text_of(line) == new[new_number - 1]
        old = new


def test_code_is_highlighted_and_what_cannot_be_seen_is_escaped(repo):
    found = change(repo, **{"a.py": "def f():  # \u202eok\r\n"})
    [line] = diffs.hunks("a.py", found["a.py"])[0]["lines"]
    assert line[3] == [("keyword", "def"), " ", ("defined", "f"), "():  ", ("comment", "# \\u202eok")]


def test_renames_modes_binaries_and_changes_of_type_each_have_one_section(repo):
    change(repo, link="was a file\n", old="same\n" * 9, script="x\n")
    (repo.path / "link").unlink()
    (repo.path / "link").symlink_to("script")
    (repo.path / "old").rename(repo.path / "新 name")
    (repo.path / "script").chmod(0o755)
    found = change(repo, binary="\0")
    assert diffs.notes(found["新 name"]) == ["rename from old"]
    assert diffs.notes(found["script"]) == ["old mode 100644", "new mode 100755"]
    assert diffs.hunks("binary", found["binary"]) == []
    assert [text_of(hunk["lines"][0]) for hunk in diffs.hunks("link", found["link"])] == [
        "was a file",
        "script",
    ]


def test_a_secret_of_several_lines_is_hidden_and_later_lines_keep_their_numbers(repo):
    chance = random.Random(1)
    body = ["".join(chance.choices("abcdefghijkLMNOPQRSTUV0123456789", k=64)) for _ in range(4)]
    kind = "RSA PRIVATE " + "KEY"
    text = "\n".join([f"-----BEGIN {kind}-----", *body, f"-----END {kind}-----", "after"])
    section = diffs.redacted(change(repo, key=text)["key"], Scanner().redact)
    assert not any(line in section for line in body)
    last = diffs.hunks("key", section)[0]["lines"][-1]
    assert (last[2], text_of(last)) == (7, "after")
