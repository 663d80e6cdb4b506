"""What the training rows can answer without a language model. A model is worth serving only if it beats these."""
