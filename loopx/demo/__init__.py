"""`loopx demo`: scripted agents work a small coding goal through the real commands."""
