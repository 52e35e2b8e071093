"""Reading todos from files, and from the stores of other tools."""
