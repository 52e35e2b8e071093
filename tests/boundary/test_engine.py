import json
import random
import subprocess
import sys

import pytest

from loopx.boundary import engine
from loopx.boundary.engine import Scanner, fingerprint
from loopx.boundary.rules import CHUNK
from tests.boundary import samples

RNG = random.Random(0)
TOKEN, OTHER = (samples.fill("ghp_<a36>", RNG) for _ in range(2))
HOME = "/home" + "/mira"
RECORD = json.dumps(samples.records(RNG)[0], separators=(",", ":"))


def test_a_match_gives_its_place_in_bytes_or_characters():
    text = f"第一行\nsé {TOKEN} end"
    [in_text], [in_bytes] = Scanner().scan_text(text), Scanner().scan(text.encode())
    assert text[in_text.start : in_text.end] == TOKEN
    assert text.encode()[in_bytes.start : in_bytes.end] == TOKEN.encode()
    assert (in_bytes.line, in_bytes.excerpt) == (2, "sé [redacted credential] end")


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["\ufeff", ""])
def test_utf16_gives_the_same_finding(codec, mark):
    data = f"{mark}one 😀\r\nT={TOKEN}\r\n# the end\r\n".encode(codec)
    [match], [plain] = Scanner().scan(data), Scanner().scan_text(TOKEN)
    assert data[match.start : match.end].decode(codec) == TOKEN
    assert (match.line, match.digest) == (2, plain.digest)


def test_utf16_appended_to_a_plain_file_is_read():
    data = f"A={OTHER}\n".encode() + f"B={TOKEN}\r\n".encode("utf-16-le")
    assert [match.line for match in Scanner().scan(data)] == [1, 2]


def test_binary_data_is_quiet_unless_it_holds_a_leak():
    noise = random.Random(1).randbytes(2_000_000)
    scanner = Scanner(["qrx"])
    assert scanner.scan(noise) == []
    [match] = scanner.scan(noise + b"\0\x1b" + TOKEN.encode() + b"\0" + noise)
    assert match.excerpt.isprintable()


def test_a_leak_across_a_chunk_edge_is_found_once():
    for shift in range(-45, 5):
        assert [m.start for m in Scanner().scan(b" " * (CHUNK + shift) + TOKEN.encode())] == [CHUNK + shift]


def test_an_excerpt_shows_no_neighbouring_secret_even_an_unknown_one():
    unknown = samples.fill("<a20>", RNG)
    matches = Scanner(["Nightjar"]).scan_text(f"nightjar {TOKEN} {OTHER} {unknown} {HOME}")
    shown = " ".join(match.excerpt for match in matches)
    assert len(matches) == 4
    assert not any(part in shown for part in ("nightjar", TOKEN[-6:], OTHER[:8], unknown[:6], "mira"))


def test_redaction_masks_only_what_is_private():
    login = "postgres://app:" + TOKEN[4:20] + "@db.acme" + ".internal:5432/shop"
    assert Scanner().redact(f"see {HOME}/src/a.py and {login}") == (
        "see [redacted home]/src/a.py and postgres://app:[redacted credential]@[redacted host]:5432/shop"
    )


def test_redaction_leaves_what_is_kept():
    [kept] = Scanner().scan_text(TOKEN)
    text = Scanner().redact(f"{TOKEN} {OTHER}", keep=lambda match: match.digest == kept.digest)
    assert text == f"{TOKEN} [redacted credential]"


def test_a_pasted_log_is_one_finding_and_goes_whole():
    text = f"Before\n{RECORD}\n" + '{"type":"unknown"}\n' + f"{RECORD}\nAfter"
    assert len(Scanner().scan_text(text)) == 1
    assert Scanner().redact(text) == "Before\n[redacted transcript]\nAfter"


def test_a_reformatted_record_goes_whole():
    for record in samples.records(RNG)[:3]:
        text = f"Before\n{json.dumps(record, indent=2)}\nAfter"
        assert Scanner().redact(text) == "Before\n[redacted transcript]\nAfter"


def test_any_mixture_redacts_to_text_that_scans_clean():
    rng = random.Random(2)
    scanner = Scanner([*samples.TERMS, "redacted", "term", "] ["])
    pieces = [text for _, text, _ in samples.leaks(rng)] + samples.harmless(rng) + ["\udcff", "\0", "密"] * 99
    for _ in range(1500):
        chosen = (piece[rng.choice([0, 0, 3]) : rng.choice([None, -4])] for piece in rng.choices(pieces, k=4))
        text = rng.choice(["", " ", "\n", "="]).join(chosen)
        assert all(0 <= m.start < m.end <= len(text) for m in scanner.scan_text(text))
        assert scanner.scan_text(scanner.redact(text)) == []


def test_a_fingerprint_follows_value_and_path_but_not_line():
    def of(text, path="a.py"):
        return fingerprint(Scanner().scan_text(text)[0], path)

    assert of(TOKEN) == of(f"\n\nx = '{TOKEN}'")
    assert len({of(TOKEN), of(OTHER), of(TOKEN, "b.py")}) == 3
    assert of(TOKEN, engine.STATE).startswith("state-")


def test_a_fingerprint_cannot_confirm_a_guessed_password():
    guesses = [Scanner().scan_text(f"PASSWORD=Winter{n}!")[0] for n in range(2000, 4000)]
    prints = [fingerprint(match, "a") for match in guesses]
    assert 1 < prints.count(prints[0]) < 30


def test_a_term_fingerprint_is_stable_here_and_useless_elsewhere(tmp_path, monkeypatch):
    def of(text):
        return fingerprint(Scanner(["Nightjar"]).scan_text(text)[0], "a")

    here = of("Nightjar")
    assert here.startswith("term-")
    assert of("NIGHTJAR") == here
    monkeypatch.setenv("LOOPX_HOME", str(tmp_path / "reader"))
    assert of("Nightjar") != here


def test_a_term_in_a_name_is_found_and_never_shown():
    matches = Scanner(["Nightjar"]).scan_path("nightjar/.env")
    assert [(m.category, m.line) for m in matches] == [("private_file", 0), ("private_term", 0)]
    assert {m.excerpt for m in matches} == {"[redacted term]/.env"}


def test_past_the_limit_the_rest_is_one_finding_and_is_still_masked(monkeypatch):
    monkeypatch.setattr(engine, "MOST_MATCHES", 3)
    text = f"{HOME} {TOKEN} " * 10
    matches = Scanner().scan_text(text)
    assert (len(matches), matches[-1].rule) == (5, "too-many-findings")
    assert "mira" not in "".join(m.excerpt for m in matches) + Scanner().redact(text)


@pytest.mark.slow
def test_a_50_mb_line_is_scanned_to_its_end_under_a_memory_cap():
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, (150 << 20, 150 << 20))
from loopx.boundary.engine import Scanner
unit = b"sk-" + b"a" * 400 + b" token=" + b"eyJ0" * 100 + b" https://" + b"a." * 90 + b"/home/"
data = b"".join([unit] * (50_000_000 // len(unit)) + [b" ", {TOKEN.encode()!r}])
print(*[match.rule for match in Scanner(["Nightjar"]).scan(data)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.stdout == "github-token\n", done.stderr


def test_a_clean_scan_loads_no_heavy_module():
    script = "import sys, loopx.boundary.engine as e; e.Scanner().scan(b'id: 1'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dataclasses", "hashlib", "json", "subprocess", "tomllib", "typing"} & set(loaded)
