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
    scripts = sorted(name for name in os.listdir(assets.path(FOLDER)) if name.endswith(".js"))
    # An import map lets the modules travel inside the page as they were written, with no bundler.
    modules = {
        name: "data:text/javascript;base64," + b64encode(assets.text(f"{FOLDER}/{name}").encode()).decode()
        for name in scripts
    }
    return Template(assets.text(f"{FOLDER}/page.html")).substitute(
        nonce=os.urandom(16).hex(),
        connect=connect,
        style=assets.text(f"{FOLDER}/style.css"),
        modules=json.dumps({"imports": modules}, indent=0),
        # Only `<` can end a script element or open a comment in it.
        recorded=json.dumps(recorded, ensure_ascii=False, indent=0).replace("<", "\\u003c"),
    )
