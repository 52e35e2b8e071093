"""Adapters for coding agents: what they are told, the files they load, and the hooks they call."""
