"""Keeping a run and the dashboard alive as services of the user."""
