"""Compares a challenger with the champion, and gives a verdict."""
