"""Runs a model over prefix trees: losses, gradients and answers."""
