"""The ways of getting git to call LoopX without displacing anyone else's hooks."""
