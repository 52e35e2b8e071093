import re
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("node"), reason="node is not on PATH")
def test_the_loop_core_waits_retries_and_stops():
    script = Path(__file__).with_name("loop_core.mjs")
    done = subprocess.run(
        ["node", "--test-reporter=tap", script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    # Node also exits 0 when it ran no test, or skipped some.
    totals = dict(re.findall(r"^# (tests|pass) (\d+)$", done.stdout, re.MULTILINE))
    assert int(totals["pass"]) == int(totals["tests"]) > 0
