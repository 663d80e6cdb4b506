"""Command lines, Modelfiles and options of the servers."""
