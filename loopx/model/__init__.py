"""Records and their invariants. No I/O."""
