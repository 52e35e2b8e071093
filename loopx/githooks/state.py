"""What the hooks ask of the state branch. The store is loaded only when there is something to ask."""


def allowed(repo, *tips):
    return ()


def validate_staged(o, s):
    pass


def validate_pushed(o, a, b):
    pass


def mention_gates(o):
    pass
