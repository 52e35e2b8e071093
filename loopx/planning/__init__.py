"""Deciding what to do next: suggestions, lessons and bundles."""
