"""Sends a working folder's code and recipes to GitHub or to a rented machine."""
