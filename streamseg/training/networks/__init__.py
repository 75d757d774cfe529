"""Trains the streaming network and the Whisper head. This package needs PyTorch."""
