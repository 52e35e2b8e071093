"""Sharing the state between clones and people: sync, merges, conflicts, proposals and rollbacks."""
