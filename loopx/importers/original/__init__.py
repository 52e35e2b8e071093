"""The state of the original LoopX, 0.4.8 and 2.1.1: a registry in the project, and a runtime folder."""
