"""Sending needs to people, and taking their answers from a chat."""
