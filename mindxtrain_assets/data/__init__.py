"""Rows, their sources and their readers."""
