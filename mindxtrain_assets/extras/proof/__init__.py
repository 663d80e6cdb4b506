"""Puts a generation before the classroom and the board: in the gate, and in the proof loop."""
