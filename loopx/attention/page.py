"""The dashboard as one HTML document, to serve or to save."""

import json
import os
from base64 import b64encode
from string import Template

from loopx import assets

FOLDER = "templates/dashboard"


def page(recorded: object = None) -> str:
    """Build the page. Given `recorded` answers, it shows those and may open no connection."""
    connect = "'self'"
    if recorded:
        connect = "'none'"
    # An import map lets the modules travel inside the page as they were written, with no bundler.
    modules = {
        name: "data:text/javascript;base64," + b64encode(text.encode()).decode()
        for name, text in _files(".js").items()
    }
    # Each view registers itself as it loads, and `app.js` then draws.
    imports = [f'import "{name}";' for name in sorted(modules, key=lambda name: name == "app.js")]
    styles = _files(".css")
    chinese: dict[str, str] = {}
    for text in _files(".zh.json").values():
        chinese.update(json.loads(text))
    return Template(assets.text(f"{FOLDER}/page.html")).substitute(
        nonce=os.urandom(16).hex(),
        connect=connect,
        style="".join([styles.pop("style.css"), *styles.values()]),
        modules=json.dumps({"imports": modules}, indent=0),
        imports=" ".join(imports),
        chinese=_embedded(chinese),
        recorded=_embedded(recorded),
    )


def _files(ending: str) -> dict[str, str]:
    names = sorted(name for name in os.listdir(assets.path(FOLDER)) if name.endswith(ending))
    return {name: assets.text(f"{FOLDER}/{name}") for name in names}


def _embedded(value: object) -> str:
    # Only `<` can end a script element or open a comment in it.
    return json.dumps(value, ensure_ascii=False, indent=0).replace("<", "\\u003c")
