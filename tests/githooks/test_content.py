"""Scans read what is really published: the content behind an LFS pointer, and inside a compressed file."""

import bz2
import gzip
import io
import lzma
import shutil
import zipfile

import pytest

from loopx.boundary import archives
from loopx.errors import Unavailable
from tests.githooks.support import TOKEN, token

ROWS = f"name,value\nci,{TOKEN}\n"


@pytest.fixture
def lfs(plain):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    plain.git("lfs", "install", "--local")
    plain.plant(".gitattributes", "*.csv filter=lfs diff=lfs merge=lfs -text\n")
    plain.guard()
    return plain


def places(clone, *options):
    ran = clone.loopx.run("scan", *options, "--format", "json")
    return [(finding["path"], finding["line"]) for finding in ran.json["findings"]]


def test_every_scan_reads_lfs_content(lfs):
    lfs.stage("data.csv", ROWS)
    pointer = lfs.git("show", ":data.csv")
    assert TOKEN not in pointer
    assert "data.csv:2" in lfs.stopped("commit", "-m", "Add data")
    assert places(lfs, "--staged") == [("data.csv", 2)]
    lfs.git("commit", "-q", "--no-verify", "-m", "Add data")
    lfs.write("data.csv", pointer + "\n")
    for options in ([], ["data.csv"], ["--history"], ["--range", "HEAD~1..HEAD"]):
        assert places(lfs, *options) == [("data.csv", 2)]


def test_a_stopped_push_uploads_no_lfs_content(lfs):
    server = lfs.remote("origin")
    lfs.git("remote", "set-url", "origin", server.path.as_uri())
    lfs.plant("clean.csv", "name,value\n")
    lfs.git("push", "-q", "origin", "main")
    lfs.plant("data.csv", ROWS)
    assert "data.csv:2" in lfs.stopped("push", "origin", "main")
    uploaded = [path.read_text() for path in (server.path / "lfs/objects").rglob("*") if path.is_file()]
    assert uploaded == ["name,value\n"]


@pytest.mark.parametrize("earlier_hook", [None, "#!/bin/sh\necho lint\n"])
def test_a_stopped_push_uploads_nothing_after_lfs_overwrites_our_hook(lfs, earlier_hook):
    if "loopx-pre-push" not in lfs.run("git", "hook", "list", "pre-push").stdout:
        pytest.skip("this git has no config-based hooks")
    server = lfs.remote("origin")
    lfs.git("remote", "set-url", "origin", server.path.as_uri())
    if earlier_hook:
        lfs.write(".git/hooks/pre-push.before-loopx", earlier_hook, 0o755)
    lfs.plant("clean.csv", "name,value\n")
    lfs.git("lfs", "update", "--force")
    lfs.git("push", "-q", "origin", "main")
    lfs.plant("data.csv", ROWS)
    for _ in range(2):
        assert "data.csv:2" in lfs.stopped("push", "origin", "main")
        lfs.git("lfs", "update", "--force")
    uploaded = [path.read_text() for path in (server.path / "lfs/objects").rglob("*") if path.is_file()]
    assert uploaded == ["name,value\n"]


def test_a_stopped_push_uploads_nothing_after_the_hooks_folder_moves(lfs):
    if "loopx-pre-push" not in lfs.run("git", "hook", "list", "pre-push").stdout:
        pytest.skip("this git has no config-based hooks")
    server = lfs.remote("origin")
    lfs.git("remote", "set-url", "origin", server.path.as_uri())
    lfs.plant("clean.csv", "name,value\n")
    lfs.git("config", "core.hooksPath", "team-hooks")
    lfs.git("lfs", "update")
    theirs = (lfs.path / "team-hooks/pre-push").read_text()
    lfs.git("push", "-q", "origin", "main")
    lfs.plant("data.csv", ROWS)
    assert lfs.stopped("push", "origin", "main").count("data.csv:2") == 1
    uploaded = [path.read_text() for path in (server.path / "lfs/objects").rglob("*") if path.is_file()]
    assert uploaded == ["name,value\n"]
    assert (lfs.path / "team-hooks/pre-push").read_text() == theirs


def test_only_a_new_finding_in_lfs_content_stops_a_commit(lfs):
    lfs.git("config", "lfs.storage", "elsewhere")
    lfs.plant("data.csv", ROWS)
    lfs.stage("data.csv", ROWS + "more,rows\n")
    lfs.git("commit", "-qm", "Add a row")
    lfs.stage("data.csv", ROWS + f"cd,{token(1)}\n")
    assert "data.csv:3" in lfs.stopped("commit", "-m", "Add a row")


def test_missing_lfs_content_fails_the_scan_unless_it_is_only_renamed_or_skipped(lfs):
    lfs.plant("data.csv", "name,value\n")
    lfs.write("data.csv", lfs.git("show", ":data.csv") + "\n")
    shutil.rmtree(lfs.path / ".git/lfs/objects")
    for options in ([], ["--history"]):
        error = lfs.loopx.fails("scan", *options, code=4)
        assert error["code"] == "lfs_content_missing" and "git lfs fetch" in error["hint"]
    lfs.remote("origin")
    assert "data.csv is kept in Git LFS" in lfs.stopped("push", "origin", "main")
    lfs.git("mv", "data.csv", "moved.csv")
    lfs.git("commit", "-qm", "Move the data")
    lfs.write(".loopx-boundary", "skip *.csv\n")
    assert places(lfs, "--history") == []


def test_a_pointer_that_lfs_does_not_track_is_text(work):
    work.stage("pointer.txt", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 9\n")
    work.git("commit", "-qm", "Add a sample pointer")
    assert places(work, "--history") == []


def zipped(data):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", data)
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_a_compressed_file_is_read(work, pack):
    work.stage("data.bin", pack(ROWS.encode() * 9))
    assert "github-token" in work.stopped("commit", "-m", "Add data")
    work.stage("data.bin", pack(b"name,value\n")[:-9])
    work.git("commit", "-qm", "Add a damaged archive")


def test_a_file_that_unpacks_past_the_limit_fails_the_scan(monkeypatch):
    monkeypatch.setattr(archives, "LARGEST", 10_000)
    for pack in (gzip.compress, zipped):
        with pytest.raises(Unavailable) as raised:
            archives.unpack("bomb", pack(bytes(20_000)))
        assert raised.value.code == "too_large"
