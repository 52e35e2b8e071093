"""Deciding what to do next: suggestions, and the explore harness."""
