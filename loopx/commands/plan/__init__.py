"""`loopx plan`."""

# The module of each verb. Any other word is the text for `plan` itself.
VERBS = {"approve": "review", "edit": "review", "reject": "review", "revise": "ask", "show": "review"}
