"""Turns recordings and their labels into augmented audio with a target for each frame."""
