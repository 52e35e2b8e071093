"""Issues, pull requests and checks, on the user's forge. `connecting.py` is the way in."""
