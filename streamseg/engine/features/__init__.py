"""Acoustic features: log-mel spectra and prosody."""
