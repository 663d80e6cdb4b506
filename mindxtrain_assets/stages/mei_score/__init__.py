"""The mindX Efficiency Index: formula, measurement and history."""
