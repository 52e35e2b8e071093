"""`loopx todo`."""
