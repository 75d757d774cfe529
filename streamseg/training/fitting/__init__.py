"""Fits the parts of a model that are not trained with PyTorch: ensemble, projection, decoder."""
