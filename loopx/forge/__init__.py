"""Pull requests and their checks, on the user's forge."""
