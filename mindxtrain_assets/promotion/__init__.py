"""Which generation is the champion, and the decisions that change that."""
