"""The recipe: its schema, how it is read, and which of its keys apply to a run."""
