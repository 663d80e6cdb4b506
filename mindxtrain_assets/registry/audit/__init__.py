"""Answers about rows and generations, read from the run folders."""
