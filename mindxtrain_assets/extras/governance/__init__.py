"""Classroom, boardroom and dojo: who votes, and what their votes add up to."""
