"""An ACP agent that follows a script: a JSON file with a list of steps for each prompt.

It appends what it receives to `received` beside the script.
"""

import json
import sys
from pathlib import Path

SCRIPT = Path(sys.argv[1])
MODEL = {
    "id": "m",
    "name": "Model",
    "type": "select",
    "category": "model",
    "currentValue": "x",
    "options": [],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit()
    with SCRIPT.with_name("received").open("a") as file:
        file.write(line)
    return json.loads(line)


def follow(steps):
    """Returns the response to the prompt."""
    for step in steps:
        match step:
            case {"sessionUpdate": _}:
                send(method="session/update", params={"sessionId": "s", "update": step})
            case {"toolCall": _}:
                send(id="ask", method="session/request_permission", params={"sessionId": "s", **step})
                receive()
            case "await cancel":
                receive()
                return {"result": {"stopReason": "cancelled"}}
            case "hang":
                sys.stdin.read()
            case "crash":
                sys.exit(3)
            case _:
                return step
    return {"result": {"stopReason": "end_turn"}}


prompts = json.loads(SCRIPT.read_text())
print("A banner, which is no JSON\n[1]", flush=True)
while True:
    request = receive()
    match request["method"]:
        case "initialize":
            send(id=request["id"], result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
        case "session/load" if request["params"]["sessionId"] != "s":
            send(id=request["id"], error={"code": -32002, "message": "No such session"})
        case "session/new" | "session/load" | "session/set_config_option":
            send(id=request["id"], result={"sessionId": "s", "configOptions": [MODEL]})
        case "session/prompt":
            send(id=request["id"], **follow(prompts.pop(0)))
