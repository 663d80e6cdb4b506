"""One folder for each stage of a generation. Its `__init__.py` declares it, and `catalog.py` lists them all."""
