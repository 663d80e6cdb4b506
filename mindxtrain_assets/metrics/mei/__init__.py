"""The mindX Efficiency Index: its records, formula and history."""
