"""What needs a person. `needs.py` decides it; status, the inboxes, the board and the dashboard show it."""
