"""Personas: their scripts, and how much of one a model or a prompt takes on."""
