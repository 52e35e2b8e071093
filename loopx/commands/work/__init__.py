"""`loopx work`: submissions, and the branch that they land on."""

# The module of each verb. The catalog imports only the one that is called, which keeps reads quick.
VERBS = {
    "approve": "submissions",
    "diff": "diff",
    "drop": "take_back",
    "land": "land",
    "list": "submissions",
    "merge": "merge",
    "pr": "pr",
    "revise": "take_back",
    "show": "show",
    "update": "update",
}
