"""LoopX for Git: a control plane for long-running coding agents."""

__version__ = "0.2.0"
