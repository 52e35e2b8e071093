"""What needs a person. Status, the inboxes, the board and the dashboard read it."""
