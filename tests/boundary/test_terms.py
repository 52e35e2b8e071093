import json
import os
import subprocess
import unicodedata
from pathlib import Path
from urllib.parse import quote

import pytest

from loopx import local
from loopx.boundary.engine import Scanner
from loopx.boundary.terms import FILE, add_term, load_terms
from loopx.errors import Unavailable, UsageError
from loopx.git import Repo


@pytest.fixture
def clone(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "clone"], check=True)
    return Repo(str(tmp_path / "clone"), str(tmp_path / "clone/.git"))


def save(data):
    path = Path(local.user_path(FILE))
    path.parent.mkdir()
    path.write_bytes(data)


def test_a_clone_sees_its_own_terms_and_the_users(clone):
    assert load_terms(clone) == []
    add_term(None, "Nightjar")
    add_term(clone, " Blue  Heron ")
    add_term(clone, "BLUE HERON")
    assert load_terms(clone) == ["Nightjar", "Blue Heron"]
    assert load_terms(None) == ["Nightjar"]
    assert os.stat(local.clone_path(clone, FILE)).st_mode & 0o077 == 0


def test_a_list_saved_by_a_windows_editor_reads_the_same():
    save("\ufeff# customers\r\nÜbermut \r\n\r\n凤凰计划".encode())
    add_term(None, "Nightjar")
    assert load_terms(None) == ["Übermut", "凤凰计划", "Nightjar"]


@pytest.mark.parametrize("codec", ["utf-16", "latin-1"])
def test_a_list_in_another_encoding_stops_the_scan(codec):
    save("Übermut\n".encode(codec))
    with pytest.raises(Unavailable, match="not UTF-8"):
        load_terms(None)


@pytest.mark.parametrize("term", ["", " ", "x", "#tag", "a\0b", "x" * 201])
def test_an_unusable_term_is_refused(term):
    with pytest.raises(UsageError):
        add_term(None, term)


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("Blue Heron", "BlueHeronClient"),
        ("Blue Heron", "blue\n  heron"),
        ("blue-heron", "BLUE_HERON"),
        ("Nightjar", "projectnightjars"),
        ("Straße", "STRASSE"),
        ("Проект", "пРОЕКТ"),
        ("Übermut", unicodedata.normalize("NFD", "ÜBERMUT")),
        ("凤凰计划", json.dumps("凤凰计划")),
        ("凤凰计划", quote("凤凰计划")),
        ("QRX", "newQrxClient"),
        ("a+b (c)", "A+B (C)"),
    ],
)
def test_a_term_is_found_however_it_is_written(term, text):
    assert [match.category for match in Scanner([term]).scan_text(text)] == ["private_term"]


def test_a_short_term_is_not_found_inside_another_word():
    assert Scanner(["ion", "", " "]).scan_text("action ionic") == []
