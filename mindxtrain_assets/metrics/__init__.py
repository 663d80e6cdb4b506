"""How answers and models are scored, and the baselines that they are held against."""
