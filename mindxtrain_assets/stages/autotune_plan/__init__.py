"""Measures this machine and freezes a training plan."""
