"""LoopX for Git: a control plane for long-running coding agents."""

__version__ = "0.1.0"
