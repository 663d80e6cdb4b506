"""What the serving targets share: their base classes, options and Modelfiles."""
