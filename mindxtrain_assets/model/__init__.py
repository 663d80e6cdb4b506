"""Chats as tokens, the engine that runs a model over them, and whole models for other programs."""
