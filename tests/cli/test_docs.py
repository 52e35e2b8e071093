"""The manual's examples and links hold."""

import ast
import re

import pytest

from loopx import catalog
from loopx.cli import options
from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The path and anchor of each link within the repository. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in links(page):
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_and_flags_exist(page):
    text = page.read_text()
    code = re.findall(r"`+(?:sh|console)?([^`]+)`+", text)
    for line in re.findall(r"^(?:\$ )?loopx ([a-z][^\n|#;&)]*)", "\n".join(code), re.MULTILINE):
        words = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line).split()
        assert words[0] in catalog.NOUNS, line
        operation = catalog.find(words[0], " ".join(words[:2]))
        assert operation or len(words) == 1, line
        if operation:
            fields = (*options.own_fields(operation), *options.common_fields(operation))
            known = {
                "--format",
                "--help",
                *(flag for each in fields for flag in options.flags(each).split("/")),
            }
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    listed = {(DOCS / path).resolve() for path, _ in links(index)}
    assert set(DOCS.rglob("*.md")) - listed == {index}


def test_the_pages_that_our_messages_and_templates_name_exist():
    for source in (*(ROOT / "loopx").rglob("*.py"), *(ROOT / "templates").rglob("*.*")):
        if source.is_file():
            for path in re.findall(r"(?<!such as )\bdocs/[\w/-]+\.md", source.read_text()):
                assert (ROOT / path).exists(), source


@pytest.mark.slow
def test_troubleshooting_quotes_real_messages():
    texts = []
    for source in (ROOT / "loopx").rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                texts.append(node.value)
    printed = "\n".join(texts)
    quotes = re.findall(r'^\| "([^"]+)"', (DOCS / "troubleshooting.md").read_text(), re.MULTILINE)
    assert quotes
    assert [part for quote in quotes for part in quote.split("…") if part not in printed] == []


def test_no_command_that_we_print_would_paste_as_a_pipeline():
    for source in (ROOT / "loopx").rglob("*.py"):
        assert not re.search(r'"[^"\n]*loopx [a-z][^"`\n]*\w\|\w', source.read_text()), source
