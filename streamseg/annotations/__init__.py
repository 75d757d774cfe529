"""Annotation files: read reference labels, and write boundaries in each output format."""
