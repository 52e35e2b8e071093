import os
import random

import pytest

from loopx.boundary import objects, sources
from tests.githooks.support import HOME_PATH, HOST_URL, TOKEN, Clone, token
from tests.support import cli


def findings(clone, *args):
    ran = clone.loopx.run("scan", "--format", "json", *args)
    assert ran.code == bool(ran.json["findings"]) and ran.json["ok"] == (ran.code == 0), ran
    assert TOKEN[4:] not in ran.out + ran.err
    return ran.json["findings"]


def places(clone, *args):
    return [(each["path"], each["line"]) for each in findings(clone, *args)]


def test_a_pass_says_how_much_was_read(plain):
    assert plain.loopx.run("scan") == (0, "Nothing private in 1 file (10 bytes).\n", "")


def test_the_default_is_the_tracked_files_as_they_are_now(plain):
    plain.plant("src/a.py", "clean\n")
    plain.plant("absent.txt", HOST_URL)
    (plain.path / "absent.txt").unlink()
    plain.write("src/a.py", f"\nkey = '{TOKEN}'\n")
    plain.write("untracked.txt", TOKEN)
    absent, edited = findings(Clone(plain.path / "src"))
    assert (absent["path"], absent["category"]) == ("absent.txt", "private_host")
    assert set(edited) == {"rule", "category", "path", "line", "commit", "fingerprint", "excerpt"}
    assert (edited["path"], edited["line"], edited["commit"]) == ("src/a.py", 2, None)


def test_a_folder_leaves_out_what_git_ignores_unless_it_is_named(plain):
    plain.write(".gitignore", "build/\n")
    plain.write("build/out.txt", TOKEN)
    plain.write("new[1].txt", TOKEN)
    assert places(plain, ".", "new[1].txt") == [("new[1].txt", 1)]
    assert places(plain, "build") == places(plain, "build/out.txt") == [("build/out.txt", 1)]


def test_paths_outside_a_repository_are_scanned(tmp_path):
    folder = Clone(tmp_path / "loose")
    folder.write("deep/notes.md", HOME_PATH)
    folder.write(os.fsdecode(b"caf\xe9.txt"), TOKEN)
    os.mkfifo(folder.path / "pipe")
    assert places(folder, ".") == [("caf\ufffd.txt", 1), ("deep/notes.md", 1)]
    assert folder.loopx.fails("scan")["code"] == "not_a_repository"
    assert folder.loopx.fails("scan", "typo", code=4)["code"] == "no_such_path"


def test_staged_range_and_history_each_read_their_own_source(plain):
    first = plain.plant("a.txt", TOKEN)
    second = plain.plant("a.txt", "clean\n", f"Remove it, see {HOST_URL}")
    plain.git("tag", "-am", f"From {HOME_PATH}", "v1")
    plain.stage("b.txt", token(1))
    assert places(plain, "--staged") == [("b.txt", 1)]
    assert [each["commit"] for each in findings(plain, "--range", f"{first}..HEAD")] == [second]
    history = [(each["path"], each["commit"]) for each in findings(plain, "--history")]
    assert history == [("a.txt", first), ("(commit message)", second), ("(tag message)", None)]


def test_history_sees_a_rename_to_a_private_name(plain):
    plain.git("mv", "README.md", "id_rsa")
    plain.git("commit", "-m", "Rename")
    plain.git("mv", "id_rsa", "README.md")
    plain.git("commit", "-m", "Rename back")
    assert places(plain) == [] and places(plain, "--history") == [("id_rsa", None)]


def test_empty_and_bare_repositories_can_be_scanned(plain, tmp_path):
    empty = Clone.new(tmp_path / "empty")
    assert [places(empty, *args) for args in ([], ["--staged"], ["--history"])] == [[], [], []]
    plain.plant("a.txt", TOKEN)
    server = plain.remote("origin")
    plain.git("push", "origin", "main")
    assert places(server) == places(server, "--history") == [("a.txt", 1)]


def test_a_shallow_history_is_reported_as_such(plain, tmp_path):
    plain.plant("a.txt", "a\n")
    shallow = plain.loopx.clone(tmp_path / "shallow", "--depth=1")
    assert "shallow" in shallow.ok("scan", "--history")["warnings"][0]


@pytest.mark.parametrize("revisions", ["nope..HEAD", "--max-count=0"])
def test_a_range_that_git_rejects_is_not_a_pass(plain, revisions):
    assert plain.loopx.fails("scan", f"--range={revisions}", code=4)["code"] == "git_failed"


def test_a_missing_object_is_not_a_pass(plain):
    blob = plain.git("rev-parse", "HEAD:README.md")
    (plain.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert "Could not scan" in plain.loopx.fails("scan", "--history", code=4)["message"]


def test_a_file_past_the_limit_is_refused_until_the_policy_skips_it(plain, monkeypatch):
    for module in (objects, sources):
        monkeypatch.setattr(module, "LARGEST", 1000)
    plain.plant("model.bin", "x" * 2000)
    for args in ([], ["--history"]):
        assert "model.bin" in plain.loopx.fails("scan", *args, code=4)["message"]
    plain.write(".loopx-boundary", "skip *.bin\n")
    assert places(plain) == places(plain, "--history") == []


def test_sources_do_not_combine(plain):
    plain.loopx.fails("scan", "--staged", "--history", code=2)


def test_sarif_is_the_whole_output_with_or_without_findings(plain):
    assert plain.loopx.run("scan", "--format", "sarif").json["runs"][0]["results"] == []
    plain.plant("my notes.md", f"\n{TOKEN}\n")
    ran = cli("--format", "sarif", "--project", plain.path, "scan")
    [run] = ran.json["runs"]
    [result] = run["results"]
    assert (ran.code, ran.json["version"]) == (1, "2.1.0") and TOKEN[4:] not in ran.out
    assert result["ruleId"] == run["tool"]["driver"]["rules"][0]["id"]
    place = {"artifactLocation": {"uri": "my%20notes.md"}, "region": {"startLine": 2}}
    assert result["locations"] == [{"physicalLocation": place}]


def test_an_exception_survives_a_moved_line_and_a_rebase_but_not_a_new_value_or_file(plain):
    plain.plant("a.txt", TOKEN)
    allow = ("boundary", "allow", findings(plain)[0]["fingerprint"], "--reason", "A revoked\nkey")
    assert plain.loopx.ok(*allow, "--dry-run")["would_change"] and places(plain)
    assert plain.loopx.ok(*allow)["changed"] and not plain.loopx.ok(*allow)["changed"]
    plain.stage("a.txt", f"moved\n{TOKEN}\n")
    plain.git("commit", "--amend", "-m", "Rewritten")
    assert places(plain) == places(plain, "--history") == []
    plain.stage("a.txt", token(1))
    plain.stage("b.txt", TOKEN)
    assert places(plain) == [("a.txt", 1), ("b.txt", 1)]


def test_allowing_is_an_operators_act_with_a_clean_reason(plain, monkeypatch):
    allow = ("boundary", "allow", "0" * 16, "--reason")
    assert plain.loopx.fails(*allow, f"{TOKEN} is old")["code"] == "boundary_violation"
    assert plain.loopx.fails(*allow, "Fine", "--agent-id", "a")["code"] == "operator_only"
    plain.loopx.fails("boundary", "allow", "0" * 8, "--reason", "Cut short", code=2)
    monkeypatch.setenv("CLAUDECODE", "1")
    assert plain.loopx.fails(*allow, "Fine")["code"] == "operator_only"
    assert not (plain.path / ".loopx-boundary").exists()


def test_exceptions_are_sorted_and_the_rest_of_the_file_is_kept(plain):
    policy = plain.write(".loopx-boundary", "# Ours\r\nrelax private_host")
    keys = [random.Random(seed).randbytes(8).hex() for seed in range(5)]
    for key in keys:
        plain.loopx.ok("boundary", "allow", key, "--reason", "Fine")
    entries = "".join(f"allow {key} Fine\r\n" for key in sorted(keys))
    assert policy.read_bytes().decode() == f"# Ours\r\nrelax private_host\r\n{entries}"


def test_the_policy_adds_to_the_rules_and_relaxes_only_what_it_names(plain):
    for name in ("a.md", "fixtures/b.md"):
        plain.plant(name, f"{HOST_URL}\n{TOKEN}\n")
    plain.plant("customers/list.csv", "a,b\n")
    plain.write(
        ".loopx-boundary", "\ufeffrelax private_host\r\nrelax credential fixtures/\nprivate customers/"
    )
    assert places(plain) == [("a.md", 2), ("customers/list.csv", None)]


@pytest.mark.parametrize("line", ["private my/c/ # customers", 'Private "my/c/"', "private 'my/c' #"])
def test_a_glob_may_be_quoted_or_followed_by_a_comment(plain, line):
    plain.plant("my/c/list.csv", "a,b\n")
    plain.write(".loopx-boundary", line)
    assert places(plain) == [("my/c/list.csv", None)]


@pytest.mark.parametrize(
    "line",
    [
        *("relax", "relax all", "ignore x", "allow 12", "relax private_term", "private # nothing"),
        *(
            "private a/, b/",
            "private a/,",
            "private a/ b/",
            "private a\\b",
            'skip "a',
            "relax credential a b",
        ),
    ],
)
def test_a_policy_line_that_is_not_understood_fails_the_scan(plain, line):
    plain.write(".loopx-boundary", line)
    assert "line 1" in plain.loopx.fails("scan", code=4)["message"]


def test_a_term_and_its_exception_stay_out_of_reports_and_the_work_tree(plain, tmp_path):
    plain.plant("a.md", "for BlueFinch\n")
    added = plain.loopx.run("boundary", "add-term", "bluefinch")
    assert not plain.loopx.ok("boundary", "add-term", "BLUEFINCH")["changed"]
    reports = [plain.loopx.run("scan", "--format", form) for form in ("text", "json", "sarif")]
    assert [ran.code for ran in reports] == [1, 1, 1]
    assert "bluefinch" not in repr([added, reports]).lower()
    plain.loopx.ok("boundary", "allow", findings(plain)[0]["fingerprint"], "--reason", "Announced")
    assert places(plain) == [] and plain.git("status", "--porcelain") == ""
    other = Clone(plain.loopx.clone(tmp_path / "other").path)
    assert places(other) == []
    plain.loopx.ok("boundary", "add-term", "bluefinch", "--user")
    assert places(other) == [("a.md", 1)]


def test_the_hooks_commands_report_and_exit_by_whether_git_reaches_us(plain):
    assert plain.loopx.fails("hooks", "status")["hint"] == "Run `loopx hooks install`."
    assert plain.loopx.ok("hooks", "install")["changed"]
    assert (
        plain.loopx.run("hooks", "status").out
        == "pre-commit  active\ncommit-msg  active\npre-push    active\n"
    )
    assert plain.loopx.ok("hooks", "uninstall")["changed"]
    plain.loopx.fails("hooks", "status")


def test_text_counts_the_repeats_of_a_value_and_json_lists_each(plain):
    (plain.path / "build.log").write_text("".join(f"/home/{'mkel' + 'ler'}/src/{n}.go\n" for n in range(30)))
    text = plain.loopx.run("scan", "build.log").out
    assert text.count("home-path") == 1
    assert "and 29 more like it, at line 2, 3, 4, 5, 6, 7, 8, 9, ...\n" in text
    assert len(plain.loopx.run("scan", "build.log", "--format", "json").json["findings"]) == 30
