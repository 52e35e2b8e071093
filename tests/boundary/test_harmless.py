"""Stock examples pass in docs and tests, and nowhere else."""

import json
import random

import pytest

from loopx.boundary.scan import Scan
from tests.boundary import samples

RNG = random.Random(5)
EVENTS = [
    {"type": "assistant", "message": {"id": "msg_A", "role": "assistant", "content": []}},
    {"type": "stream_event", "event": {"type": "content_block_delta", "delta": {"text": "Hi"}}},
    {"type": "result", "subtype": "success", "is_error": False, "session_id": "s1"},
]


def source(events):
    return "".join(f"feed('{json.dumps(event, separators=(',', ':'))}')\n" for event in events)


@pytest.fixture
def scan(tmp_path, monkeypatch):
    def categories(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("<>", ""))
        found = Scan(None)
        found.paths([name])
        return {finding.category for finding in found.findings}

    monkeypatch.chdir(tmp_path)
    return categories


@pytest.mark.parametrize(
    "text",
    [
        "http://192.<>168.1.100:8080",
        "curl 10.<>0.0.5:9200/health",
        "ssh pi@192.<>168.0.10",
        "C:\\Us<>ers\\alice\\app",
        "C:\\\\Us<>ers\\\\John Doe\\\\app",
        "/ho<>me/bob/app",
        source(EVENTS),
    ],
    ids=range(7),
)
def test_a_stock_example_passes_only_in_docs_and_tests(scan, text):
    for name in ("tests/test_a.py", "src/a.test.ts", "pkg/a_test.go", "docs/conf.py"):
        assert scan(name, text) == set()
    assert scan("deploy/run.py", text)


@pytest.mark.parametrize("text", ["http://10.<>42.7.19:8080", "C:\\Us<>ers\\mkeller\\app"], ids=range(2))
def test_a_particular_value_is_found_in_a_test_too(scan, text):
    assert scan("tests/test_a.py", text)


def test_a_stock_name_is_private_to_someone_who_has_it(scan, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    assert scan("README.md", "/ho<>me/alice/app") == {"local_path"}


def test_real_records_are_found_in_a_test(scan):
    for record in samples.records(RNG):
        if record["type"] == "item.completed":
            record["item"]["text"] = "I looked into the failing build and found its cause. " * 3
        assert scan("tests/test_a.py", source([*EVENTS, record])) == {"transcript"}, record


def test_an_encrypted_file_may_have_a_private_name(scan):
    assert scan("k8s/secrets.yaml", "kind: SealedSecret\n") == set()
    assert scan("secrets.yaml", "sops:\n  mac: ENC[AES256_GCM,data:abc]\n") == set()
    assert scan("k8s/secrets.yaml", "kind: SealedSecret\n---\nkind: Secret\n") == {"private_file"}
