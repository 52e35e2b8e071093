"""`loopx todo`."""

# The module of each verb. The catalog imports only the one that is called, which keeps reads quick.
VERBS = {
    "add": "edit",
    "block": "lifecycle",
    "cancel": "lifecycle",
    "claim": "claim",
    "complete": "complete",
    "defer": "lifecycle",
    "list": "listing",
    "poll": "lifecycle",
    "release": "claim",
    "reopen": "lifecycle",
    "show": "show",
    "supersede": "lifecycle",
    "update": "edit",
}
