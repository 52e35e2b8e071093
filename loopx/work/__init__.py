"""The code that agents write: their clones, validation, the landing queue and the work branch."""
