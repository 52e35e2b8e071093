import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Save text, bytes, or a list of records as JSON Lines. Returns the path."""

    def save(content, name="input.jsonl"):
        if isinstance(content, list):
            content = "".join(json.dumps(each) + "\n" for each in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
