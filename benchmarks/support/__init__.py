"""Datasets, metrics, peer detectors and timers that the benchmarks share."""
