"""Secrets that are encoded or read like words, and the harmless text that resembles them."""

import base64
import json
import random
import textwrap

import pytest

from loopx.boundary.engine import Scanner
from tests.boundary import samples

RNG = random.Random(3)
TOKEN = samples.fill("ghp_<a36>", RNG)
DATABASE = samples.fill("postgres://app:<a16>@db.acme.io/shop", RNG)
PHRASE = "correct horse battery staple"
KIND = "Secret"


def encoded(value):
    if isinstance(value, str):
        value = value.encode()
    return base64.b64encode(value).decode()


def found(text):
    return [text[match.start : match.end] for match in Scanner().scan_text(text.replace("<>", ""))]


def manifests(key, value):
    record = {"apiVersion": "v1", "data": {key: value}, "kind": KIND}
    block = f"apiVersion: v1\nkind: {KIND}\ndata:\n  user: YWRtaW4=\n\n  # note\n  {key}: {value}\n"
    yield block
    yield block.replace("\n", "\r\n")
    yield f"kind: ConfigMap\n---\ndata:\n  {key}: '{value}'\nkind: {KIND}\n---\nkind: Pod"
    yield "kind: List\nitems:\n- " + textwrap.indent(block, "  ").lstrip()
    yield f"kind: {KIND}\ndata: {{{key}: {value}}}"
    yield f"kind: {KIND}\ndata:\n  {key}: |\n    {value}"
    yield json.dumps(record)
    yield json.dumps(record, indent=2)
    yield json.dumps({"applied": json.dumps(record, separators=(",", ":"))})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("github", TOKEN),
        ("url", DATABASE + "\n"),
        ("db-password", PHRASE),
        ("session", samples.fill("<a32>", RNG)),
        ("aes", RNG.randbytes(32)),
        (".dockerconfigjson", json.dumps({"auths": {"r": {"auth": encoded("ci:" + TOKEN[4:20])}}})),
    ],
    ids=range(6),
)
def test_an_encoded_value_of_a_secret_is_found_and_masked(key, value):
    for manifest in manifests(key, encoded(value)):
        assert Scanner().scan_text(manifest), manifest
        assert encoded(value)[:16] not in Scanner().redact(manifest)


def test_a_wrapped_value_is_decoded_whole():
    lines = base64.encodebytes(f"{'# a comment' * 9}\nGITHUB={TOKEN}".encode()).decode()
    value = textwrap.indent(lines, "    ")
    assert found(f"kind: {KIND}\ndata:\n  settings: |\n{value}  other: YWRtaW4=\n") == [value.strip()]


@pytest.mark.parametrize("value", ["admin", "changeme", "https://api.acme.io/v1", "production-database"])
def test_a_harmless_value_of_a_secret_passes(value):
    for manifest in manifests("setting", encoded(value)):
        assert found(manifest) == []


def test_a_sealed_value_passes_under_any_label_and_a_plain_one_beside_it_does_not():
    rng = random.Random(4)
    for _ in range(200):
        size = rng.choice([256, 384, 512])
        sealed = encoded(size.to_bytes(2, "big") + rng.randbytes(size + rng.choice([17, 40, 4000])))
        label = rng.choice(["password", "API_TOKEN", "client-secret", "DB_PASSWORD"])
        line = rng.choice(["{}: {}", '"{}": "{}"']).format(label, sealed)
        assert found(f"kind: SealedSecret\nspec:\n  encryptedData:\n    {line}\n# {TOKEN}") == [TOKEN]


@pytest.mark.parametrize(
    "context",
    [
        "password: {}",
        "DB_PASSWORD={}\n",
        '"password": "{}",',
        "passphrase = '{}'",
        "Log in with password: {} and then deploy.",
        "The password is {}.",
        "**Password:** `{}`",
    ],
)
@pytest.mark.parametrize("phrase", [PHRASE, PHRASE.title(), "otter lamp 42 quartz velvet"])
def test_a_passphrase_is_found(context, phrase):
    assert found(context.format(phrase)) == [phrase]


@pytest.mark.parametrize(
    "text",
    [
        "password: the one that you chose",
        ":param password: optional proxy credentials",
        "Reset password: link expires far too soon",
        "password: minimum twelve characters long",
        '"password": "Mot de passe oublié"',
        'password = "enter your password"',
        "password = first if given else second",
        "The password is checked server side daily.",
        "at com.acme.internal.Util.java:42",
        "com.corp.billing.Invoice.java:120",
        ".env.local:12",
        "db.corp.example.com:5432",
        "megacorp.com:8443",
        "放在/home/目录下",
    ],
)
def test_a_look_alike_passes(text):
    assert found(text) == []


@pytest.mark.parametrize(
    "host",
    [
        "db.corp.acme.com",
        "corp.acme.io",
        "ci.corp.acme",
        "DC1.CORP.ACME.COM",
        "a.internal.acme.io",
        "nas.local",
    ],
)
def test_an_internal_host_with_a_port_is_found(host):
    assert found(f"Connect to {host}:8443.") == [host]


@pytest.mark.parametrize("name", ["张伟", "иван", "김민수"])
def test_a_home_in_another_script_needs_no_slash_after_it(name):
    home = "/home" + f"/{name}"
    assert found(f"cd {home}") == found(f"在{home}。") == [home]


def test_a_common_word_and_a_year_is_a_password():
    assert found("password: " + "Admin" + "2024") == ["Admin2024"]


@pytest.mark.parametrize("text", [f"password: {PHRASE}", "Use db.corp.acme.com" + ":5432"], ids=range(2))
def test_a_todo_cannot_hold_one(repo, text):
    repo.ok("bootstrap", "--goal-id", "g", "--objective", "Try it", "--no-hooks")
    for words in ([text], ["Deploy", "--description", text]):
        assert (
            repo.run("--format", "json", "todo", "add", *words).json["error"]["code"] == "boundary_violation"
        )
