"""One folder for each stage of a generation."""
