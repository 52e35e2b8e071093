"""The driver's own cost for one turn, beside `turn run-once` of LoopX 2.1.1.

Both work the nine-agent goal with a host that appends a line to a file, and `true` as the validator.
Every timed turn must exit 0 having spent its slot. The peer's daemon is warm, and is not in its CPU time.
"""

import json
import os
import shlex
import statistics
import subprocess

from tests.bench import fixtures
from tests.bench.measure import LOOPX, RUNS, Job, alternate, heading, row, verdict

OURS = """cat > /dev/null; echo $$ >> work.txt; echo '{"result_kind": "%s", "summary": "Did it"}'"""
THEIR_RESULT = {
    "schema_version": "loopx_turn_result_v0",
    "result_kind": "validated_progress",
    "completed_phases": ["host_execute", "typed_result"],
    "classification": "progress",
    "recommended_action": "Go on",
    "next_action": "Go on",
    "delivery_batch_scale": "implementation",
    "delivery_outcome": "outcome_progress",
    "path_delta_mode": "unchanged",
    "vision_unchanged_reason": "The plan stands",
    "summary": "Did it",
}
THEIRS = f"""key=$(grep -o '"turn_key": *"sha256:[0-9a-f]*"' | head -n 1); echo $$ >> work.txt
echo "{{$key,"'{json.dumps(THEIR_RESULT)[1:]}'"""


def ours(folder, kind):
    project = fixtures.fleet(folder / kind)
    project.ok("goal", "configure", "--validate", "true")
    host = shlex.quote(OURS % kind)
    line = f"{LOOPX} --format json turn run-once --agent-id agent-9 --idempotency-key t{{n}}"
    line += f" --host-command {host}"
    more = (lambda: project.add("More work")) if kind == "validated_completion" else None
    return Job(f"""{line} | grep -q '"slots":1'""", project.path, before=more)


def theirs(folder):
    host = shlex.quote(json.dumps(["sh", "-c", THEIRS]))
    line = (
        f". ./env.sh; {shlex.quote(os.environ['LOOPX_UPSTREAM_BIN'])} --format json turn run-once --execute"
        " --goal-id fleet --agent-id agent-9 --host generic-cli --project . --turn-instance-id t{n}"
        f""" --host-command-json {host} --validation-command-json '["true"]'"""
    )
    return Job(f"""{line} | grep '"quota_spent": *true' > /dev/null""", folder)


def turns(folder):
    jobs = {
        "loopx, progress": ours(folder, "validated_progress"),
        "loopx, completion with its landing": ours(folder, "validated_completion"),
    }
    peer = theirs(folder / "peer") if fixtures.original(folder / "peer") else None
    try:
        alternate(*jobs.values(), *filter(None, [peer]))
    finally:
        if peer:
            subprocess.run([folder / "peer/stop.sh"], check=True, stdout=subprocess.DEVNULL)
    heading(f"One turn, median of {RUNS}", "Turn", "ms", "CPU ms", "Share of the peer's time", "Target")
    for name, job in {**jobs, **({"LoopX 2.1.1, progress": peer} if peer else {})}.items():
        share = job.ms / peer.ms if peer and job is not peer else None
        compared = (f"{share:.0%}", verdict("under 50%", share < 0.5)) if share else ("", "")
        row(name, f"{job.ms:.0f}", f"{statistics.median(job.cpu[1:]) * 1000:.0f}", *compared)
