"""The text of the commands that do not yet hold their own."""
