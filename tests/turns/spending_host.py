"""A host command with a random cost and a random end. It notes what it used in the file that it is given.

It passes its cap of $1 only if `MAY_OVERRUN` is set: an overrun that a kill cuts short cannot be known.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

meter = Path(sys.argv[1], os.environ["LOOPX_AGENT_ID"])
chance = random.Random(f"{meter.name} {meter.read_text()}")
fate = chance.choice(["works", "works", "works", "silent", "crashes", "refused", "cut off"])
usd = round(chance.uniform(0.2, 1), 2)
if fate == "refused":
    usd = 0
elif fate == "works" and os.environ.get("MAY_OVERRUN"):
    usd *= 2
with meter.open("a") as file:
    print(json.dumps({"fate": fate, "usd": usd}), file=file)
time.sleep(0.2)

if fate == "crashes":
    sys.exit("Segmentation fault")
if fate == "cut off":
    print(json.dumps({"result_kind": "host_failure", "summary": "Cut off.", "cost_usd": usd}))
if fate in ("refused", "cut off"):
    sys.exit("503 Service Unavailable")
Path(f"{os.environ['LOOPX_TURN']}.txt").write_text("ok\n")
result = {"result_kind": "validated_completion", "summary": "Did it."}
if fate == "works":
    result["cost_usd"] = usd
print(json.dumps(result))
