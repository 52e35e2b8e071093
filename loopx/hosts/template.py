"""The texts under templates/hosts."""

import re

from loopx import assets


def render(name: str, **values: str) -> str:
    """Fill each `{{key}}` in one pass, so that a value is never read as a template."""
    return re.sub(r"\{\{(\w+)\}\}", lambda match: values[match[1]], assets.text(f"templates/hosts/{name}"))
