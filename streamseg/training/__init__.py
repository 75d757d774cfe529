"""Trains a model directory from recordings. `run.train_model` is the entry point.

    recordings -> data -> networks -> fitting -> model_builder -> model directory

`data` turns recordings into random, augmented scenes with a target for each frame. `networks`
trains the streaming network or the Whisper head on them, with PyTorch. `fitting` then fits the word
ensemble, Ward's projection and the decoder's parameters, with scikit-learn. A model for the `paper`
preset has no network, so it skips `networks` and needs no PyTorch.

All randomness derives from `TrainingConfig.seed`. The order of the random draws, and the order in
which PyTorch modules are constructed, are therefore part of the result.
"""
