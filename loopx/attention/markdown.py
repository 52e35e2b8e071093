"""Markdown as a tree of elements, which the dashboard builds without parsing any HTML.

Stored text stays text: HTML is shown as typed, an image becomes a link and is never fetched, and a
link leads only to a web or mail address.
"""

from functools import cache
from typing import TYPE_CHECKING, NotRequired

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

SCHEMES = ("http://", "https://", "mailto:")
LONGEST = 100_000  # characters
DEEPEST = 20


class Element(TypedDict):
    tag: str
    attributes: NotRequired[dict[str, str]]
    children: list["Element | str"]


Tree = list[Element | str]


def tree(text: str | None) -> Tree:
    """The elements of a text. One that is too long or too deeply nested comes back whole, as typed."""
    from markdown_it.tree import SyntaxTreeNode

    if not text:
        return []
    as_typed: Tree = [{"tag": "pre", "children": [text]}]
    if len(text) > LONGEST:
        return as_typed
    tokens = _parser().parse(text)
    # The parser drops the blocks that lie past its limit.
    inline = [child for token in tokens for child in token.children or ()]
    if any(token.level >= DEEPEST - 1 for token in [*tokens, *inline]):
        return as_typed
    return _children(SyntaxTreeNode(tokens))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": DEEPEST})
    # A link's definition is not drawn, so an agent would read words that a person does not see.
    parser.enable(["table", "strikethrough"]).disable("reference")
    parser.validateLink = lambda url: url.lower().startswith(SCHEMES)  # type: ignore[method-assign]
    return parser


def _children(node: "SyntaxTreeNode") -> Tree:
    return [part for child in node.children for part in _parts(child)]


def _parts(node: "SyntaxTreeNode") -> Tree:
    if node.type == "text":
        return [node.content]
    if node.type == "inline" or node.hidden:  # the paragraphs of a tight list are hidden
        return _children(node)
    if node.type in ("fence", "code_block"):
        return [{"tag": "pre", "children": [node.content]}]
    if node.type == "code_inline":
        return [{"tag": "code", "children": [node.content]}]
    if node.type == "link":
        return [_link(node, str(node.attrs["href"]))]
    if node.type == "image":
        return [_link(node, str(node.attrs["src"]))]
    element: Element = {"tag": node.tag, "children": _children(node)}
    if "start" in node.attrs:
        element["attributes"] = {"start": str(node.attrs["start"])}
    return [element]


def _link(node: "SyntaxTreeNode", address: str) -> Element:
    words = _children(node) or [address]
    if node.attrs.get("title"):
        words.append(f" ({node.attrs['title']})")
    if not address:
        return {"tag": "span", "children": words}
    return {"tag": "a", "attributes": {"href": address}, "children": words}
