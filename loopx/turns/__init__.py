"""Unattended work: planning a turn, driving a host through it, and the heartbeat that repeats that."""
