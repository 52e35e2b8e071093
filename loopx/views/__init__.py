"""Read models: what a snapshot says, shaped for a reader."""
