"""Following issues and LoopX's own pull requests on the forge. `one_pass.py` is the way in."""
