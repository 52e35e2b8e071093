"""The brief: what an agent needs for one turn, as Markdown. `sections.py` lists its parts."""
