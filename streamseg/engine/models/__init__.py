"""The trained models: three front ends, and the word ensemble.

The `whisper*` modules need PyTorch, so they are imported only for a model of that kind.
"""
