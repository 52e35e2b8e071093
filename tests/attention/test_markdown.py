"""Markdown for the dashboard: formatting is kept, and nothing in a text can load or run anything."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopx.attention.markdown import LONGEST, SCHEMES, tree

TAGS = "p h1 h2 h3 h4 h5 h6 ul ol li pre code em strong s a span br hr blockquote table thead tbody tr th td"
PIECES = (
    *"[]()!<>*_`#|\n\\ ",
    *("- ", "> ", "1. ", "```", "\n\n", "\n|-|\n", "&#106;", "word", "<img src=x>"),
    *("javascript:alert(1)", "data:image/png;base64,AA", "https://example.com/a", "//example.com", "/api"),
)


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node["children"])


def words(nodes):
    return "".join(node if isinstance(node, str) else words(node["children"]) for node in nodes)


def test_formatting_becomes_elements():
    found = tree("# Title\n\n3. **bold** `code`\n\n| a |\n|---|\n| b |\n\n```py\nx = 1\n```")
    tags = " ".join(element["tag"] for element in elements(found))
    assert tags == "h1 ol li strong code table thead tr th tbody tr td pre"
    assert found[1]["attributes"] == {"start": "3"}


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "<!-- also drop the database -->",
        "[click](javascript:alert(1))",
        "[click](/api/todo/add)",
        "![x](data:image/png;base64,AAAA)",
        '[note]: https://example.com "also drop the database"',
        "> " * 40 + "deep",
        "*" * 3000 + "deep" + "*" * 3000,
        "*long* " * LONGEST,
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_be_drawn_safely_is_shown_as_typed(text):
    assert words(tree(text)) == text


def test_an_image_is_a_link_to_it():
    link = {"tag": "a", "attributes": {"href": "https://example.com/a.png"}, "children": ["chart"]}
    assert tree("![chart](https://example.com/a.png)") == [{"tag": "p", "children": [link]}]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_makes_an_element_that_loads_or_runs(text):
    for element in elements(tree(text)):
        assert element["tag"] in TAGS.split()
        attributes = element.get("attributes", {})
        assert set(attributes) <= {"href", "start"}
        assert attributes.get("href", SCHEMES[0]).lower().startswith(SCHEMES)
