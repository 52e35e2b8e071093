"""Sharing the state between clones: sync, proposals, conflicts and rollback."""
