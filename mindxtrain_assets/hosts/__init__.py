"""Sends a working folder to GitHub or to a rented machine, without its secrets, runs and dreams."""
